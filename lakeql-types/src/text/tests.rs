use arrow::array::AsArray;
use arrow::datatypes::TimestampMicrosecondType;
use chrono::{DateTime, FixedOffset, NaiveDate};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

#[test]
fn numbers_are_exact_or_refused() {
    assert_eq!(integer(b"-9223372036854775808"), Ok(i64::MIN));
    assert_eq!(integer(b"9223372036854775808"), Err(Problem::OutOfRange));
    assert_eq!((integer(b"7.00"), integer(b"7e2"), integer(b"1.9")), (Ok(7), Ok(700), Err(Problem::Inexact)));
    assert_eq!((decimal(b"0E-10", 10, 10), decimal(b"3E-8", 10, 10)), (Ok(0), Ok(300)));
    assert_eq!((decimal(b"99.9", 3, 1), decimal(b"100", 3, 1)), (Ok(999), Err(Problem::OutOfRange)));
    assert_eq!(float64(b"9007199254740993"), Err(Problem::Inexact));
    assert_eq!(float64(b"0.10000000000000001"), Ok(0.1));
    assert_eq!((float64(b"1e999"), float64(b"1e-999")), (Err(Problem::OutOfRange), Err(Problem::OutOfRange)));
    assert_eq!((float64(b"-Infinity"), float32(b"inf")), (Ok(f64::NEG_INFINITY), Ok(f32::INFINITY)));
    assert!(float64(b"NaN").unwrap().is_nan() && float64(b"-0.0").unwrap().is_sign_negative());
    assert_eq!(float32(b"16777217"), Err(Problem::Inexact));
    assert_eq!(float32(b"1.23456789E+08"), Err(Problem::Inexact));
    assert_eq!(float64(b"9.007199254740993e15"), Err(Problem::Inexact));
    for text in ["", "-", ".", "1e", "1 ", "1.2.3", "0x10", "--1"] {
        assert_eq!(integer(text.as_bytes()), Err(Problem::Malformed), "{text}");
        assert_eq!(float64(text.as_bytes()), Err(Problem::Malformed), "{text}");
    }
}

#[test]
fn every_spelling_of_a_zone_gives_the_same_instant() {
    let expected = Ok(Moment { seconds: 1_717_194_600, nanos: 0, zoned: true });
    for zone in ["+02:00", "+0200", "+02", " +02:00", " Europe/Berlin"] {
        assert_eq!(timestamp(format!("2024-06-01T00:30{zone}").as_bytes()), expected, "{zone}");
    }
    assert_eq!(timestamp(b"2024-05-31 22:30:00.000000000000 UTC"), expected);
    assert_eq!(timestamp(b"2024-10-27 02:30:00 Europe/Berlin"), Err(Problem::AmbiguousInstant));
    assert_eq!((date(b"2023-02-29"), time(b"24:00")), (Err(Problem::Malformed), Err(Problem::Malformed)));
}

#[test]
fn an_array_names_the_first_text_it_refuses() {
    let texts = StringArray::from(vec![Some("1970-01-01 01:00:00.000001+01:00"), None, Some("1970-01-01 00:00")]);
    let wall = parse_array(&texts, &ColumnType::Timestamp(6)).unwrap();
    assert_eq!(Vec::from_iter(wall.as_primitive::<TimestampMicrosecondType>()), [Some(1), None, Some(0)]);
    let (index, why) = parse_array(&texts, &ColumnType::ZonedTimestamp(6)).unwrap_err();
    assert!(index == 2 && why.contains("no offset"), "{why}");
}

#[test]
fn every_type_is_named_as_it_prints_and_builds_its_arrow_type() {
    let samples = "boolean=TRUE;tinyint=-1;smallint=1;integer=1;bigint=1;real=1;double=1;decimal(9,2)=1;varchar=a;\
        varchar(1)=é;char(1)=a;varbinary=a;date=2024-01-01;time(9)=10:00;timestamp(3)=2024-01-01;\
        timestamp(9) with time zone=2024-01-01T00:00Z;uuid=67e55044-10b1-426f-9247-bb680e5fe0c8";
    for (name, text) in samples.split(';').filter_map(|sample| sample.split_once('=')) {
        let ty: ColumnType = name.parse().unwrap();
        assert_eq!(ty.to_string(), name);
        let array = parse_array(&StringArray::from(vec![None, Some(text)]), &ty).unwrap();
        assert_eq!((array.data_type(), array.len(), array.null_count()), (&ty.to_arrow(), 2, 1));
        assert_eq!(parse_array(&StringArray::new_null(0), &ty).unwrap().len(), 0);
    }
    assert!("decimal(39,0)".parse::<ColumnType>().is_err() && "decimal".parse::<ColumnType>().is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, failure_persistence: None, ..Default::default() })]

    #[test]
    fn printed_floats_come_back(value in prop::num::f64::NORMAL | prop::num::f64::SUBNORMAL, small: f32, short in "-?[0-9]{1,8}\\.[0-9]{0,7}") {
        for text in [format!("{value}"), format!("{value:e}"), format!("{value:.18e}")] {
            prop_assert_eq!(float64(text.as_bytes()), Ok(value));
        }
        prop_assert_eq!(float32(small.to_string().as_bytes()), Ok(small));
        prop_assert_eq!(float64(short.as_bytes()), Ok(short.parse().unwrap()));
    }

    #[test]
    fn the_fast_path_agrees_with_the_exact_parsers(text in "-?[0-9]{0,10}[.]?[0-9]{0,9}|[-+0-9.e/:é]{0,10}", after in "[0-9.,]{16}") {
        let bytes = format!("{text}{after}").into_bytes();
        let parsed = plain::Plain::parse(&bytes, Span::new(0, text.len()));
        let is_plain = |number: Number<'_>| {
            let spelled = number.exponent.is_none() && number.fraction != Some(b"") && !matches!(number.whole, [b'0', _, ..]);
            spelled && !text.starts_with('+') && text.trim_start_matches('-').len() <= 16
        };
        prop_assert_eq!(parsed.is_some(), Number::parse(text.as_bytes()).is_some_and(is_plain));
        if let Some(number) = parsed {
            prop_assert_eq!(decimal(text.as_bytes(), 38, number.places as u8), Ok(number.signed().into()));
        }
    }

    #[test]
    fn printed_decimals_come_back(value in -(10_i128.pow(38) - 1)..10_i128.pow(38), cut in 0..38_u32, scale in 0..=38_u8) {
        use arrow::datatypes::{Decimal128Type, DecimalType};
        let value = value / 10_i128.pow(cut);
        prop_assert_eq!(decimal(Decimal128Type::format_decimal(value, 38, scale as i8).as_bytes(), 38, scale), Ok(value));
    }

    #[test]
    fn dates_and_instants_agree_with_chrono(days in -9_000_000..9_000_000, second in 0..86_400_i64, nanos in 0..1_000_000_000_u32, east in -840..840) {
        prop_assert_eq!(date(NaiveDate::from_epoch_days(days).unwrap().to_string().as_bytes()), Ok(days));
        let seconds = i64::from(days) * 86_400 + second;
        let local = DateTime::from_timestamp(seconds, nanos).unwrap().with_timezone(&FixedOffset::east_opt(east * 60).unwrap());
        prop_assert_eq!(timestamp(local.to_rfc3339().as_bytes()), Ok(Moment { seconds, nanos, zoned: true }));
    }
}
