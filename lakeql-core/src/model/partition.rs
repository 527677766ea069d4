//! Partition specs as users write them, and partitioning as tables declare it.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Ident, Result};

/// The column that holds the time of the write.
pub const LOADED_AT: &str = "_loaded_at";
const LOAD_TIME: &str = "@load_time";

/// A part of a date or timestamp, in UTC, from coarse to fine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Component {
    /// The year.
    Year,
    /// The month.
    Month,
    /// The day.
    Day,
    /// The hour.
    Hour,
    /// The minute.
    Minute,
    /// The second.
    Second,
}

impl Component {
    /// Every component, from coarse to fine.
    pub const ALL: [Self; 6] = [Self::Year, Self::Month, Self::Day, Self::Hour, Self::Minute, Self::Second];

    /// The lower-case name, as a spec spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Year => "year",
            Self::Month => "month",
            Self::Day => "day",
            Self::Hour => "hour",
            Self::Minute => "minute",
            Self::Second => "second",
        }
    }

    /// The name of the column that holds this component of `column`: `event_date_year`.
    pub fn column_name(self, column: &Ident) -> Ident {
        Ident::new(format!("{}_{}", column.as_str(), self.as_str()))
    }
}

/// How a partition value comes from its column.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transform {
    /// The column's value.
    Identity,
    /// A part of the column's date or timestamp.
    Component(Component),
    /// A transform that only the engine computes, in the engine's spelling.
    Other(String),
}

/// One level of partitioning.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PartitionField {
    /// The column it comes from.
    pub column: Ident,
    /// How it comes from it.
    pub transform: Transform,
}

impl PartitionField {
    /// Partitioning by a column's value.
    pub fn identity(column: impl Into<Ident>) -> Self {
        Self { column: column.into(), transform: Transform::Identity }
    }
}

impl fmt::Display for PartitionField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.transform {
            Transform::Identity => self.column.fmt(f),
            Transform::Component(component) => write!(f, "{}:{}", self.column, component.as_str()),
            Transform::Other(spelling) => f.write_str(spelling),
        }
    }
}

/// Segments joined by `/`, each a column or `column:component`.
///
/// `@load_time` stands for the [`LOADED_AT`] column; alone, it means its year, month and day.
/// Double quotes keep a `/` or `:` in a column's name.
///
/// ```
/// let spec: lakeql_core::PartitionSpec = "region/event_date:year/event_date:month".parse()?;
/// assert_eq!(spec.fields().len(), 3);
/// # Ok::<(), lakeql_core::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PartitionSpec(Vec<PartitionField>);

impl PartitionSpec {
    /// The segments, in order.
    pub fn fields(&self) -> &[PartitionField] {
        &self.0
    }
}

impl FromStr for PartitionSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let bad = |why: String| Error::config(format!("partition spec {text:?}: {why}"));
        if text.matches('"').count() % 2 == 1 {
            return Err(bad("a quote is not closed".into()));
        }
        let mut fields = Vec::new();
        for segment in split_outside_quotes(text, '/') {
            let (name, components) = match split_outside_quotes(segment, ':')[..] {
                [LOAD_TIME] => (LOAD_TIME, Component::ALL[..3].iter().copied().map(Some).collect()),
                [name] => (name, vec![None]),
                [name, part] => {
                    let known = Component::ALL.into_iter().find(|c| c.as_str().eq_ignore_ascii_case(part));
                    let unknown = || bad(format!("{part:?} is not year, month, day, hour, minute or second"));
                    (name, vec![Some(known.ok_or_else(unknown)?)])
                }
                _ => return Err(bad(format!("{segment:?} has more than one colon"))),
            };
            let column = match name.strip_prefix('"').and_then(|name| name.strip_suffix('"')) {
                Some(quoted) => Ident::new(quoted.replace("\"\"", "\"")),
                None if name == LOAD_TIME => Ident::new(LOADED_AT),
                None => Ident::new(name),
            };
            if column.as_str().is_empty() {
                return Err(bad("a segment has no column".into()));
            }
            for component in components {
                let transform = component.map_or(Transform::Identity, Transform::Component);
                let field = PartitionField { column: column.clone(), transform };
                if fields.contains(&field) {
                    return Err(bad(format!("{field} stands twice")));
                }
                fields.push(field);
            }
        }
        Ok(Self(fields))
    }
}

impl fmt::Display for PartitionSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&show(&self.0))
    }
}

/// Partitioning in the spelling of a spec.
pub(crate) fn show(fields: &[PartitionField]) -> String {
    fields.iter().map(ToString::to_string).collect::<Vec<_>>().join("/")
}

fn split_outside_quotes(text: &str, separator: char) -> Vec<&str> {
    let mut quoted = false;
    text.split(|letter| {
        quoted ^= letter == '"';
        letter == separator && !quoted
    })
    .map(str::trim)
    .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn load_time_alone_means_year_month_and_day() {
        let spec: PartitionSpec = " region / @load_time".parse().unwrap();
        assert_eq!(spec.to_string(), "region/_loaded_at:year/_loaded_at:month/_loaded_at:day");
    }

    #[test]
    fn mistakes_are_named() {
        for (text, cause) in [("a:week", "week"), ("a//b", "no column"), ("a/A", "twice"), ("\"a", "quote")] {
            let error = text.parse::<PartitionSpec>().unwrap_err();
            assert!(error.message().contains(cause), "{error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_printed_spec_parses_to_itself(name in "[a-z/:\" .é@]{1,8}", component in proptest::option::of(0..6usize)) {
            let transform = component.map_or(Transform::Identity, |at| Transform::Component(Component::ALL[at]));
            let spec = PartitionSpec(vec![PartitionField { column: Ident::new(name), transform }, PartitionField::identity("0")]);
            prop_assert_eq!(spec.to_string().parse::<PartitionSpec>().unwrap(), spec);
        }

        #[test]
        fn any_text_is_parsed_or_refused_as_config(text in "[a/:\"@ ]{0,12}") {
            match text.parse::<PartitionSpec>() {
                Ok(spec) => prop_assert!(!spec.fields().is_empty()),
                Err(error) => prop_assert_eq!(error.kind(), crate::ErrorKind::Config),
            }
        }
    }
}
