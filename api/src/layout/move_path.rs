//! Where a `rename` step takes a field from and where it puts it.

use super::field_name::with_brackets;
use super::{EditTree, ensure, parse_path};
use crate::spec::Move;

pub struct MovePaths {
    /// Leads to the objects that hold both places. `None` is the whole value.
    pub shared: Option<EditTree>,
    /// From each of those objects. Neither is empty.
    pub from: Vec<String>,
    pub to: Vec<String>,
}

impl MovePaths {
    pub fn of(Move { from, to }: &Move) -> Result<Self, String> {
        let (mut old, mut new) = (parse_path(from)?, parse_path(to)?);
        ensure(!old.is_empty() && !new.is_empty(), "from and to each need a path")?;
        ensure(old != new, "from and to are the same")?;
        let parents = old[..old.len() - 1].iter().zip(&new[..new.len() - 1]);
        let length = parents.take_while(|(old, new)| old == new).count();
        let (own_old, own_new) = (old.split_off(length), new.split_off(length));
        for (path, steps) in [(from, &own_old), (to, &own_new)] {
            ensure(
                names_one_field(path, steps),
                "a field cannot move into or out of a list; begin both paths alike, as in items[].sku to items[].id",
            )?;
        }
        let shared = (length > 0).then(|| with_brackets(&old).ok_or(format!("{from:?} is not a path"))).transpose()?;
        Ok(Self { shared: shared.map(|path| EditTree::leading_to(&path)), from: own_old, to: own_new })
    }
}

/// The steps of a path that leads to one field.
pub fn parse_single_path(path: &str) -> Result<Vec<String>, String> {
    let steps = parse_path(path)?;
    ensure(
        !steps.is_empty() && names_one_field(path, &steps),
        &format!("{path:?} must lead to one field, as user.id or items.0.sku does"),
    )?;
    Ok(steps)
}

fn names_one_field(path: &str, steps: &[String]) -> bool {
    path.starts_with('/') || !steps.iter().any(|step| step == "*" || step.contains(['[', ']']))
}
