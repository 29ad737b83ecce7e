//! What can safely be told of AWS's own words about a denial. The rest has request ids, and may repeat a token.

const LONGEST_ACTION_BYTES: usize = 80;

/// Such as `AWS refused kms:Decrypt`, from "User: … is not authorized to perform: kms:Decrypt on resource: …".
pub fn refused_action(message: &str) -> Option<String> {
    let (_, rest) = message.split_once("is not authorized to perform: ")?;
    let action = rest.split(|c: char| !c.is_ascii_alphanumeric() && !":-".contains(c)).next()?;
    let how = if rest.contains("explicit deny") { ", which a policy denies outright" } else { "" };
    (action.contains(':') && action.len() <= LONGEST_ACTION_BYTES).then(|| format!("AWS refused {action}{how}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_action_is_kept() {
        let told = |rest: &str| {
            refused_action(&format!("User: arn:aws:sts::1:assumed-role/a/b is not authorized to perform: {rest}"))
        };
        assert_eq!(told("sts:TagSession on resource: arn:aws:iam::2:role/c").unwrap(), "AWS refused sts:TagSession");
        let denied = told("s3:PutObject on resource: \"a\" with an explicit deny in a service control policy");
        assert_eq!(denied.unwrap(), "AWS refused s3:PutObject, which a policy denies outright");
        assert_eq!([told("null"), refused_action("Access Denied")], [None, None]);
    }
}
