//! Stored types that mirror those of `s3sink-api`.
//!
//! The conversions name every field and variant, so a change to the API fails to compile here. If a field has to follow
//! a new name, keep the stored one with `#[serde(rename)]`. A new member must be left out when it is unused, or earlier
//! releases could not read it.

use jiff::Timestamp;

/// The stored form of an API type.
pub(crate) trait Mirror {
    type Api;

    fn from_api(api: Self::Api) -> Self;
    fn into_api(self) -> Self::Api;
}

/// Declares stored types, each with conversions to and from the type of the same name in the module `api`.
macro_rules! mirror {
    () => {};
    (
        $(#[$attribute:meta])*
        struct $name:ident { $($(#[$field_attribute:meta])* $field:ident: $type:ty),* $(,)? }
        $($rest:tt)*
    ) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        $(#[$attribute])*
        pub(crate) struct $name { $($(#[$field_attribute])* $field: $type),* }

        impl Mirror for $name {
            type Api = api::$name;

            fn from_api(api::$name { $($field),* }: api::$name) -> Self {
                Self { $($field: Mirror::from_api($field)),* }
            }

            fn into_api(self) -> api::$name {
                api::$name { $($field: self.$field.into_api()),* }
            }
        }

        mirror! { $($rest)* }
    };
    (
        $(#[$attribute:meta])*
        enum $name:ident {
            $(
                $(#[$variant_attribute:meta])*
                $variant:ident $({ $($(#[$field_attribute:meta])* $field:ident: $type:ty),* $(,)? })?
            ),* $(,)?
        }
        $($rest:tt)*
    ) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        $(#[$attribute])*
        pub(crate) enum $name { $($(#[$variant_attribute])* $variant $({ $($(#[$field_attribute])* $field: $type),* })?),* }

        impl Mirror for $name {
            type Api = api::$name;

            fn from_api(api: api::$name) -> Self {
                match api {
                    $(api::$name::$variant $({ $($field),* })? =>
                        Self::$variant $({ $($field: Mirror::from_api($field)),* })?),*
                }
            }

            fn into_api(self) -> api::$name {
                match self {
                    $(Self::$variant $({ $($field),* })? =>
                        api::$name::$variant $({ $($field: $field.into_api()),* })?),*
                }
            }
        }

        mirror! { $($rest)* }
    };
}

pub(crate) use mirror;

macro_rules! stored_as_they_are {
    ($($type:ty),*) => {$(
        impl Mirror for $type {
            type Api = Self;

            fn from_api(api: Self) -> Self {
                api
            }

            fn into_api(self) -> Self {
                self
            }
        }
    )*};
}

stored_as_they_are!(bool, i32, i64, u32, String, Timestamp, serde_json::Value);

impl<T: Mirror> Mirror for Option<T> {
    type Api = Option<T::Api>;

    fn from_api(api: Self::Api) -> Self {
        api.map(T::from_api)
    }

    fn into_api(self) -> Self::Api {
        self.map(T::into_api)
    }
}

impl<T: Mirror> Mirror for Box<T> {
    type Api = Box<T::Api>;

    fn from_api(api: Self::Api) -> Self {
        T::from_api(*api).into()
    }

    fn into_api(self) -> Self::Api {
        T::into_api(*self).into()
    }
}

impl<T: Mirror> Mirror for Vec<T> {
    type Api = Vec<T::Api>;

    fn from_api(api: Self::Api) -> Self {
        api.into_iter().map(T::from_api).collect()
    }

    fn into_api(self) -> Self::Api {
        self.into_iter().map(T::into_api).collect()
    }
}

/// Copies of `sample` with one change each: a value replaced by one of `words` or by one of another type, a member left
/// out, or an unknown member added.
#[cfg(test)]
pub(crate) fn variations(sample: &serde_json::Value, words: &[&str]) -> Vec<serde_json::Value> {
    use serde_json::{Value, json};

    let mut all = vec![json!(null), json!(true), json!(false), json!(-1), json!(1_u64 << 40), json!([]), json!({})];
    all.extend(words.iter().chain(&["", "Unknown"]).map(|word| json!(word)));
    let edited = |edit: &dyn Fn(&mut Value)| {
        let mut copy = sample.clone();
        edit(&mut copy);
        copy
    };
    for (index, item) in sample.as_array().into_iter().flatten().enumerate() {
        all.extend(variations(item, words).iter().map(|new| edited(&|copy| copy[index] = new.clone())));
    }
    for (name, member) in sample.as_object().into_iter().flatten() {
        all.extend(variations(member, words).iter().map(|new| edited(&|copy| copy[name] = new.clone())));
        all.push(edited(&|copy| copy.as_object_mut().unwrap().retain(|other, _| other != name)));
    }
    if sample.is_object() {
        all.extend(["unknown", "version"].map(|name| edited(&|copy| copy[name] = json!(2))));
    }
    all
}
