//! How records name their schemas, with the defaults written out.

use serde::{Deserialize, Serialize};

use crate::spec::{ApicurioId, RegistryKind, SchemaRegistry};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
pub enum WireFormat {
    #[default]
    Confluent,
    /// The two fields describe an id before the data. An id in a header describes itself.
    Apicurio {
        use_id: ApicurioId,
        id_bytes: i32,
    },
    Glue,
}

impl WireFormat {
    pub(super) fn of(registry: &SchemaRegistry) -> Self {
        match registry.kind.unwrap_or_default() {
            RegistryKind::Confluent => Self::Confluent,
            RegistryKind::Glue => Self::Glue,
            RegistryKind::Apicurio => {
                let (use_id, id_bytes) = match registry.apicurio_version() {
                    Some(2) => (ApicurioId::GlobalId, 8),
                    _ => (ApicurioId::ContentId, 4),
                };
                let options = registry.apicurio.unwrap_or_default();
                Self::Apicurio {
                    use_id: options.use_id.unwrap_or(use_id),
                    id_bytes: options.id_bytes.unwrap_or(id_bytes),
                }
            }
        }
    }
}
