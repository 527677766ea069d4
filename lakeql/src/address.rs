//! Telling from a URL or folder which adapter it is for.

use std::path::Path;

use lakeql_core::{Error, Result};

pub(crate) const FORMS: &str = "trino://user@host/catalog, trino+http://user@host/catalog, fabric://host/warehouse, \
                     a folder, or a URL that starts with s3://, abfss://, az://, gs:// or file://";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Adapter {
    Embedded,
    Trino,
    Fabric,
    /// Whichever is registered for the scheme.
    Other,
}

/// A URL, or a folder that does not look like a mistyped one.
pub(crate) struct Address {
    pub adapter: Adapter,
    pub text: String,
}

impl Address {
    /// A relative folder starts at `base`. Errors leave the text out, as it may hold a password.
    pub fn parse(text: &str, base: &Path) -> Result<Self> {
        let Some(scheme) = scheme(text) else {
            return Ok(Self { adapter: Adapter::Embedded, text: folder(text, base)? });
        };
        let adapter = built_in(&scheme).unwrap_or(Adapter::Other);
        Ok(Self { adapter, text: text.into() })
    }
}

pub(crate) fn scheme(text: &str) -> Option<String> {
    text.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase())
}

pub(crate) fn built_in(scheme: &str) -> Option<Adapter> {
    match scheme {
        "trino" | "trino+http" => Some(Adapter::Trino),
        "fabric" => Some(Adapter::Fabric),
        "s3" | "s3a" | "az" | "abfs" | "abfss" | "gs" | "file" | "memory" => Some(Adapter::Embedded),
        _ => None,
    }
}

/// The folder that `text` names. A missing one is refused if it was more likely meant as something else.
pub(crate) fn folder(text: &str, base: &Path) -> Result<String> {
    if text.trim().is_empty() {
        return Err(Error::config(format!("the location is empty; use {FORMS}")));
    }
    let path = base.join(text);
    if !path.exists() && Path::new(text).is_relative() {
        let (first, rest) = text.split_once('/').unwrap_or((text, ""));
        if first.starts_with(['~', '$']) {
            return Err(Error::config("the folder starts with a ~ or $ that nothing expanded; write its full path"));
        }
        let host = first.rsplit_once('.').is_some_and(|(_, end)| ["com", "net", "org", "io"].contains(&end));
        if first.contains([':', '@']) || host || (rest.starts_with('/') && !first.starts_with('.')) {
            return Err(Error::config(format!("the location looks like a mistyped URL; use {FORMS}"))
                .advise("To make a folder of that name, start it with ./"));
        }
    }
    if path.exists() && !path.is_dir() {
        return Err(Error::config(format!("{path:?} is a file, not a folder of tables")));
    }
    path.into_os_string().into_string().map_err(|path| Error::config(format!("the path {path:?} is not UTF-8")))
}

#[cfg(test)]
mod tests {
    use lakeql_core::ErrorKind;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parse(text: &str) -> Result<Address> {
        let address = Address::parse(text, Path::new("/no/such/base"))?;
        if address.adapter == Adapter::Other { Err(Error::config("no adapter is built in")) } else { Ok(address) }
    }

    #[test]
    fn what_is_nearly_a_url_does_not_become_a_folder() {
        for text in [
            "",
            " ",
            "~/lake",
            "$LAKE",
            "localhost:8080/hive",
            "etl@trino/hive",
            "trino.example.com/hive",
            "jdbc:trino://host/hive",
            "https://host/hive",
            " trino://host/hive",
        ] {
            assert_eq!(parse(text).err().map(|error| error.kind()), Some(ErrorKind::Config), "{text:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_scheme_alone_chooses_the_adapter(
            (scheme, adapter) in prop::sample::select(&[
                ("trino", Adapter::Trino), ("Trino+HTTP", Adapter::Trino), ("fabric", Adapter::Fabric),
                ("s3", Adapter::Embedded), ("file", Adapter::Embedded),
            ][..]),
            rest in "\\PC{0,20}",
        ) {
            let url = format!("{scheme}://{rest}");
            let address = parse(&url).unwrap();
            prop_assert_eq!((address.adapter, address.text), (adapter, url));
        }

        #[test]
        fn a_slip_in_the_scheme_is_refused_without_showing_the_password(
            scheme in prop::sample::select(&["trino://", "trino+http://", "fabric://", "abfss://"][..]),
            at in any::<prop::sample::Index>(),
            typed in "[qxj;]?",
        ) {
            let (mut url, at) = (format!("{scheme}etl:hunter2@host/hive"), at.index(scheme.len()));
            url.replace_range(at..=at, &typed);
            // abfss:// without an s is a scheme too.
            prop_assume!(!url.starts_with("abfs://"));
            let error = parse(&url).err().expect(&url);
            prop_assert!(!error.message().contains("hunter2"), "{}", error);
        }

        #[test]
        fn a_path_that_says_it_is_one_is_a_folder(start in "(\\./|\\.\\./|/)", name in "[a-z:@~$. é]{1,8}q") {
            let text = format!("{start}{name}");
            let address = parse(&text).unwrap();
            prop_assert_eq!(address.adapter, Adapter::Embedded);
            prop_assert!(address.text.ends_with(&text));
        }
    }
}
