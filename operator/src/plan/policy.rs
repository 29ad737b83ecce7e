//! The limits that the operator's owner puts on what a sink may run, as whom, and where it may write.

use s3sink_api::S3Sink;
use s3sink_api::status::not_applied;

use crate::health::Cause;
use crate::settings::Settings;

pub fn check(sink: &S3Sink, settings: &Settings) -> Result<(), Cause> {
    let pod = &sink.spec.pod;
    let sidecars = pod.sidecars.iter().enumerate().map(|(index, it)| (format!("sidecars[{index}].image"), &it.image));
    for (field, image) in sidecars.chain([("image".to_owned(), &pod.image)]) {
        if let Some(image) = image.as_ref().filter(|image| **image != settings.worker_image)
            && !settings.allowed_images.iter().any(|pattern| matches(pattern, image))
        {
            let fix = "Remove the field, or have the image added to the chart's workers.allowedImages.";
            return Err(Cause::new(not_applied::IMAGE, format!("spec.pod.{field}: {image} is not allowed. {fix}")));
        }
    }
    if let Some(account) = &pod.service_account_name {
        let qualified = format!("{}/{account}", sink.namespace_or_default());
        let allows = |pattern: &String| matches(pattern, if pattern.contains('/') { &qualified } else { account });
        if !settings.allowed_service_accounts.iter().any(allows) {
            let fix = "Name another, or have it added to the chart's workers.allowedServiceAccounts.";
            let message = format!("spec.pod.serviceAccountName: {account} is not allowed. {fix}");
            return Err(Cause::new(not_applied::SERVICE_ACCOUNT, message));
        }
    }
    check_locations(sink, settings)
}

fn check_locations(sink: &S3Sink, settings: &Settings) -> Result<(), Cause> {
    if settings.allowed_locations.is_empty() {
        return Ok(());
    }
    let (namespace, s3) = (sink.namespace_or_default(), &sink.spec.s3);
    let own_rules = settings.allowed_locations.iter().filter(|(namespaces, _)| matches(namespaces, namespace));
    let allowed: Vec<_> = own_rules.map(|(_, location)| location.replace("{namespace}", namespace)).collect();
    for (field, folder) in [
        ("s3.prefix", s3.prefix.clone()),
        ("s3.statePrefix", s3.state_prefix()),
        ("errors.deadLetters.prefix", sink.spec.dead_letter_prefix()),
    ] {
        let location = format!("{}/{folder}", s3.bucket);
        if !allowed.iter().any(|pattern| is_within(pattern, &location)) {
            let choices = if allowed.is_empty() { "none".to_owned() } else { allowed.join(", ") };
            let message = format!(
                "spec.{field}: s3://{location} is not among this namespace's locations ({choices}). Create the sink \
                 with another bucket or prefix, or have it added to the chart's workers.allowedLocations."
            );
            return Err(Cause::new(not_applied::LOCATION, message));
        }
    }
    // The catalog chooses where a table's files go, so it has to be trusted itself.
    if let Some(url) = sink.spec.iceberg.as_ref().map(|iceberg| iceberg.catalog.url.trim_end_matches('/'))
        && !allowed.iter().any(|pattern| pattern == url)
    {
        let message = format!(
            "spec.iceberg.catalog.url: {url} is not among this namespace's locations, and could send files anywhere. \
             Have it added to the chart's workers.allowedLocations."
        );
        return Err(Cause::new(not_applied::LOCATION, message));
    }
    Ok(())
}

/// Step by step, so that no `*` reaches from a bucket into its folders, or from one folder into the next.
fn is_within(pattern: &str, location: &str) -> bool {
    let mut steps = location.split('/');
    pattern.split('/').all(|wanted| steps.next().is_some_and(|step| matches(wanted, step)))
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
        assert_eq!(refusal(json!({"sidecars": [{"name": "a", "image": "mirror/agent"}]})), None);
        assert_eq!(refusal(json!({"sidecars": [{"name": "a", "image": "agent"}]})).unwrap(), "ImageNotAllowed");
    }

    #[test]
    fn a_catalog_must_be_listed_where_locations_are() {
        let settings = settings(&["--allow-location=*=lake", "--allow-location=shop=https://catalog/api/"]);
        let is_allowed = |url: &str| {
            let iceberg = json!({"catalog": {"url": url}, "table": "a.b"});
            check(&sink(json!({"s3": {"bucket": "lake"}, "iceberg": iceberg})), &settings).is_ok()
        };
        assert_eq!(
            ["https://catalog/api", "https://catalog", "https://other/api"].map(is_allowed),
            [true, false, false]
        );
    }

    #[test]
    fn data_and_ledger_stay_in_the_namespaces_folders() {
        let rules = ["*=s3://lake/{namespace}/", "shop=shop-*", "*=*-{namespace}", "other=open/*"]
            .map(|it| format!("--allow-location={it}"));
        let settings = settings(&rules.each_ref().map(String::as_str));
        for (s3, is_allowed) in [
            (json!({"bucket": "lake", "prefix": "shop"}), true),
            (json!({"bucket": "lake", "prefix": "shop/raw"}), true),
            (json!({"bucket": "shop-raw", "prefix": ""}), true),
            (json!({"bucket": "lake", "prefix": "shopping"}), false),
            (json!({"bucket": "lake", "prefix": ""}), false),
            (json!({"bucket": "lake", "prefix": "shop", "statePrefix": "other/state"}), false),
            (json!({"bucket": "payments", "prefix": "x-shop"}), false),
            (json!({"bucket": "open"}), false),
        ] {
            assert_eq!(check(&sink(json!({"s3": s3})), &settings).is_ok(), is_allowed, "{s3}");
        }
    }
}
