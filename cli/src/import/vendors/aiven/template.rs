//! Reads the template of an object's key, such as `raw/{{topic}}/{{timestamp:unit=yyyy}}/{{partition}}-{{start_offset}}`.

use crate::import::draft::Draft;

const TEMPLATE: &str = "file.name.template";

#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    Text(String),
    Topic,
    Partition {
        is_padded: bool,
    },
    Offset {
        is_padded: bool,
    },
    Key,
    /// Letters of a time pattern, for the configured clock and zone.
    Time(&'static str),
    /// The wall clock's date, whatever is configured: in UTC, or in the zone of the connector's process.
    Today {
        is_local: bool,
    },
}

impl Piece {
    pub fn describe(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Topic => "<topic>".into(),
            Self::Partition { is_padded: false } => "<partition>".into(),
            Self::Partition { is_padded: true } => "<partition in 10 digits>".into(),
            Self::Offset { .. } => "<first offset>".into(),
            Self::Key => "<key>".into(),
            Self::Time(letters) => format!("<{letters}>"),
            Self::Today { .. } => "<yyyy-MM-dd>".into(),
        }
    }
}

pub struct Template {
    /// The key that gave it.
    pub key: &'static str,
    pub folders: Vec<Vec<Piece>>,
    pub name: Vec<Piece>,
}

impl Template {
    pub fn read(draft: &mut Draft, default_extension: &str) -> Option<Self> {
        if draft.raw("file.name.prefix").is_some() {
            draft.warn("file.name.prefix", format_args!("Aiven's connector for S3 ignores it, and so does the import; if your objects are under it, put it in {TEMPLATE}"));
        }
        // With a prefix, the connector ignores its template.
        let key = draft.spelling(&["aws.s3.prefix", "aws_s3_prefix"]);
        let (key, text) = match draft.raw(key) {
            Some(prefix) => (key, prefix + "{{topic}}-{{partition}}-{{start_offset:padding=true}}" + default_extension),
            None => {
                let default = || String::from("{{topic}}-{{partition}}-{{start_offset}}") + default_extension;
                (TEMPLATE, draft.raw(TEMPLATE).unwrap_or_else(default))
            }
        };
        Self::parse(key, &text).map_err(|problem| draft.block(key, problem)).ok()
    }

    fn parse(key: &'static str, text: &str) -> Result<Self, String> {
        let unresolved = || format!("is an unresolved reference; give its value with --set {key}=VALUE");
        if text.contains("${") {
            return Err(unresolved());
        }
        let pieces = |folder: &str| parse_pieces(folder, key != TEMPLATE).ok_or_else(unresolved);
        let mut folders = text.split('/').map(pieces).collect::<Result<Vec<_>, _>>()?;
        if folders.iter().any(Vec::is_empty) {
            return Err("gives keys with an empty folder, which s3sink does not write; to move to clean keys, remove the extra slash with --set".into());
        }
        if !folders.iter().flatten().any(|piece| matches!(piece, Piece::Offset { .. })) {
            return Err("has no {{start_offset}}, so the connector keeps only each key's last record, and replaces objects; s3sink stores every record, and replaces none".into());
        }
        let name = folders.pop().unwrap_or_default();
        Ok(Self { key, folders, name })
    }

    /// Whether it is the older form, which has keys of its own for its clock.
    pub fn is_prefix(&self) -> bool {
        self.key != TEMPLATE
    }

    /// The folders before the first variable.
    pub fn constant_folders(&self) -> Vec<&str> {
        self.folders
            .iter()
            .map_while(|folder| if let [Piece::Text(text)] = &folder[..] { Some(&**text) } else { None })
            .collect()
    }

    pub fn prefix(&self) -> String {
        self.constant_folders().join("/")
    }

    pub fn has_key_folder(&self) -> bool {
        self.folders.iter().flatten().any(|piece| *piece == Piece::Key)
    }
}

/// None if there is a variable that is not the connector's, such as Helm's.
fn parse_pieces(mut rest: &str, is_prefix: bool) -> Option<Vec<Piece>> {
    let mut pieces = Vec::new();
    while let Some((before, after)) = rest.split_once("{{") {
        let (variable, after) = after.split_once("}}")?;
        pieces.extend((!before.is_empty()).then(|| Piece::Text(before.into())));
        let (name, parameter) = variable.trim().split_once(':').unwrap_or((variable.trim(), ""));
        let is_padded = parameter.eq_ignore_ascii_case("padding=true");
        pieces.push(match (name, parameter) {
            ("topic", _) => Piece::Topic,
            ("partition", _) => Piece::Partition { is_padded: is_padded && !is_prefix },
            ("start_offset", _) => Piece::Offset { is_padded },
            ("key", _) if !is_prefix => Piece::Key,
            ("timestamp", "unit=yyyy" | "unit=YYYY") => Piece::Time("yyyy"),
            ("timestamp", "unit=MM") => Piece::Time("MM"),
            ("timestamp", "unit=dd") => Piece::Time("dd"),
            ("timestamp", "unit=HH") => Piece::Time("HH"),
            ("utc_date" | "local_date", _) if is_prefix => Piece::Today { is_local: name == "local_date" },
            _ => return None,
        });
        rest = after;
    }
    pieces.extend((!rest.is_empty()).then(|| Piece::Text(rest.into())));
    Some(pieces)
}
