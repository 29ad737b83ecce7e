//! The limits that the operator's owner puts on what a sink may run, and as whom.

use s3sink_api::S3Sink;

use crate::health::Cause;
use crate::settings::Settings;

pub fn check(sink: &S3Sink, settings: &Settings) -> Result<(), Cause> {
    let pod = &sink.spec.pod;
    if let Some(image) = pod.image.as_ref().filter(|image| **image != settings.worker_image)
        && !settings.allowed_images.iter().any(|pattern| matches(pattern, image))
    {
        let fix = "Remove the field, or have the image added to the chart's workers.allowedImages.";
        return Err(Cause::new("ImageNotAllowed", format!("spec.pod.image: {image} is not allowed. {fix}")));
    }
    if let Some(account) = &pod.service_account_name {
        let qualified = format!("{}/{account}", sink.namespace_or_default());
        let allows = |pattern: &String| matches(pattern, if pattern.contains('/') { &qualified } else { account });
        if !settings.allowed_service_accounts.iter().any(allows) {
            let fix = "Name another, or have it added to the chart's workers.allowedServiceAccounts.";
            let message = format!("spec.pod.serviceAccountName: {account} is not allowed. {fix}");
            return Err(Cause::new("ServiceAccountNotAllowed", message));
        }
    }
    Ok(())
}

/// Whether all of `text` matches `pattern`, in which `*` stands for any text.
fn matches(pattern: &str, text: &str) -> bool {
    let Some((head, after_head)) = pattern.split_once('*') else { return pattern == text };
    let (middle, tail) = after_head.rsplit_once('*').unwrap_or(("", after_head));
    let Some(inner) = text.strip_prefix(head).and_then(|rest| rest.strip_suffix(tail)) else { return false };
    middle.split('*').try_fold(inner, |rest, piece| rest.split_once(piece).map(|(_, after)| after)).is_some()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{settings, sink};

    #[test]
    fn a_pattern_covers_the_whole_text() {
        for (pattern, text) in [("*", ""), ("a", "a"), ("reg/*:v*", "reg/x:v1"), ("*a*b*", "ab"), ("a*a", "aa")] {
            assert!(matches(pattern, text), "{pattern} {text}");
        }
        for (pattern, text) in [("a", "ab"), ("reg/*", "other/reg/x"), ("a*a", "a"), ("*b*a*", "ab"), ("", "a")] {
            assert!(!matches(pattern, text), "{pattern} {text}");
        }
    }

    #[test]
    fn only_listed_images_and_accounts_pass() {
        let settings = settings(&["--allow-image=mirror/*", "--allow-service-account=shop/lake-*"]);
        let refusal = |pod| check(&sink(json!({"pod": pod})), &settings).err().map(|cause| cause.reason);
        assert_eq!(refusal(json!({"image": "s3sink:1"})), None);
        assert_eq!(refusal(json!({"image": "mirror/s3sink:2", "serviceAccountName": "lake-writer"})), None);
        assert_eq!(refusal(json!({"image": "s3sink:2"})).unwrap(), "ImageNotAllowed");
        assert_eq!(refusal(json!({"serviceAccountName": "admin"})).unwrap(), "ServiceAccountNotAllowed");
    }
}
