//! Rows as a query that holds them in one JSON literal.
//!
//! Trino plans each literal at great cost, so a thousand rows of `VALUES` take seconds. It also
//! limits a statement's length, and a table format commits each statement: the denser, the faster.

mod json;

use std::collections::{HashMap, HashSet};

use arrow::array::{Array, AsArray, RecordBatch, StringArray};
use lakeql_core::adapter::{Packer, Payload, PayloadBody};
use lakeql_core::{Column, ColumnType, Error, Result};

use crate::sql::rows::position;
use crate::sql::{self, Carrier};

/// What a commit may add around a payload, apart from its columns: table names, comments, properties.
const ROOM_FOR_COMMIT: usize = 20_000;
/// How many rows decide whether a text column repeats enough for a dictionary.
const SAMPLE: usize = 256;

pub(crate) struct JsonPacker {
    columns: Vec<Column>,
    max_rows: usize,
    max_query_length: usize,
    /// How long the JSON of one payload may be. Trino counts UTF-16 units.
    room: usize,
    /// How many rows came before this payload.
    sent: u64,
    rows: usize,
    length: usize,
    json: Vec<u8>,
    dictionaries: Vec<Option<Dictionary>>,
}

/// The distinct values of a text column, for which the rows hold positions.
#[derive(Default)]
struct Dictionary {
    positions: HashMap<Box<str>, usize>,
    json: Vec<u8>,
}

impl JsonPacker {
    pub fn new(columns: &[Column], max_rows: Option<usize>, max_query_length: usize) -> Result<Self> {
        let mut packer = Self {
            columns: columns.to_vec(),
            max_rows: max_rows.unwrap_or(usize::MAX),
            max_query_length,
            room: 0,
            sent: 0,
            rows: 0,
            length: 0,
            json: Vec::new(),
            dictionaries: columns
                .iter()
                .map(|column| (column.ty == ColumnType::Text).then(Dictionary::default))
                .collect(),
        };
        // A commit names a column up to four times, in lists, assignments and conditions.
        let mentions: usize = columns.iter().map(|column| 4 * (column.name.as_str().len() + 16)).sum();
        let around = packer.query().len() + mentions + ROOM_FOR_COMMIT.min(max_query_length / 4);
        packer.room = max_query_length.checked_sub(around).ok_or_else(|| {
            Error::unsupported(format!("{} columns leave no room for rows in one Trino statement", columns.len()))
                .advise("Use the storage strategy")
        })?;
        Ok(packer)
    }

    /// The rows so far, as columns `c0`, `c1`, … of their own types.
    fn query(&self) -> String {
        let (mut values, mut carriers) = (Vec::new(), Vec::new());
        for (at, (column, dictionary)) in self.columns.iter().zip(&self.dictionaries).enumerate() {
            let name = position(at);
            let (value, carrier) = match dictionary {
                Some(words) => {
                    (format!("CAST(json_parse({}) AS array(varchar))[{name}]", literal(&words.json)), ColumnType::Int64)
                }
                None => (Carrier::Json.restore(&name, &column.ty), Carrier::Json.carrier_type(&column.ty)),
            };
            values.push(format!("{value} {name}"));
            carriers.push(sql::type_name(&carrier));
        }
        // The first UNNEST keeps the planner from parsing the JSON, and copying the result at each of its steps.
        format!(
            "SELECT {} FROM UNNEST(ARRAY[{}]) j(text), UNNEST(CAST(json_parse(text) AS array(row({})))) r({})",
            sql::list(values),
            literal(&self.json),
            sql::list(carriers),
            sql::list((0..self.columns.len()).map(position))
        )
    }

    /// Adds a row if it fits. If not, it says how long the row is.
    fn add(&mut self, cells: &[Cell<'_>], row: usize) -> Result<(), usize> {
        let start = self.json.len();
        let (mut length, mut new_words) = (0, Vec::new());
        json::array(
            cells.iter().zip(&mut self.dictionaries).enumerate(),
            &mut self.json,
            |(at, (cell, words)), out| {
                let (Some(words), Some(texts)) = (words, cell.texts.filter(|texts| texts.is_valid(row))) else {
                    return (cell.encode)(row, out);
                };
                let text = texts.value(row);
                let position = words.positions.get(text).copied().unwrap_or_else(|| {
                    let start = words.json.len();
                    json::string(text, &mut words.json);
                    words.json.push(b',');
                    length += utf16_length(&words.json[start..]);
                    new_words.push((at, start));
                    let position = words.positions.len() + 1;
                    *words.positions.entry(text.into()).or_insert(position)
                });
                json::integer(position, out);
            },
        );
        self.json.push(b',');
        length += utf16_length(&self.json[start..]);
        if self.length + length > self.room {
            self.json.truncate(start);
            for (at, start) in new_words {
                self.dictionaries[at].iter_mut().for_each(|words| words.json.truncate(start));
            }
            return Err(length);
        }
        self.length += length;
        self.rows += 1;
        Ok(())
    }
}

/// One column of a batch.
struct Cell<'a> {
    encode: json::Encoder<'a>,
    texts: Option<&'a StringArray>,
}

impl Packer for JsonPacker {
    fn push(&mut self, batch: &RecordBatch) -> Result<Vec<Payload>> {
        if batch.num_columns() != self.columns.len() {
            return Err(Error::input(format!(
                "a batch has {} columns, not {}",
                batch.num_columns(),
                self.columns.len()
            )));
        }
        let cells = batch.columns().iter().zip(&self.columns).map(|(array, column)| {
            let texts = array.as_string_opt().filter(|_| column.ty == ColumnType::Text);
            Ok(Cell { encode: json::encoder(array, &column.ty)?, texts })
        });
        let cells = cells.collect::<Result<Vec<_>>>()?;
        let (mut full, mut row) = (Vec::new(), 0);
        while row < batch.num_rows() {
            if self.rows == 0 {
                let repeats = |cell: &Cell<'_>| cell.texts.is_some_and(|texts| repeats(texts, row, self.max_rows));
                self.dictionaries = cells.iter().map(|cell| repeats(cell).then(Dictionary::default)).collect();
            }
            match self.add(&cells, row) {
                Ok(()) => row += 1,
                Err(_) if self.rows > 0 => full.extend(self.flush()),
                Err(length) => {
                    return Err(Error::input(format!(
                        "row {} takes {length} characters as SQL, and a Trino statement of {} has room for {}. \
                         Use the storage strategy",
                        self.sent + 1,
                        self.max_query_length,
                        self.room
                    )));
                }
            }
            if self.rows == self.max_rows {
                full.extend(self.flush());
            }
        }
        Ok(full)
    }

    fn flush(&mut self) -> Option<Payload> {
        let rows = std::mem::take(&mut self.rows) as u64;
        let payload = (rows > 0).then(|| Payload { rows, body: PayloadBody::Text(self.query().into()) });
        self.sent += rows;
        self.length = 0;
        self.json.clear();
        payload
    }
}

/// A JSON array as a SQL string, from escaped items that each end in a comma.
fn literal(items: &[u8]) -> String {
    format!("'[{}]'", String::from_utf8_lossy(items.strip_suffix(b",").unwrap_or(items)))
}

/// Whether the rows around `row` have few distinct values.
fn repeats(texts: &StringArray, row: usize, max_rows: usize) -> bool {
    let sample = row.min(texts.len().saturating_sub(SAMPLE))..texts.len().min(row + SAMPLE);
    let distinct: HashSet<_> = sample.clone().map(|at| texts.value(at)).collect();
    sample.len().min(max_rows) == SAMPLE && distinct.len() <= SAMPLE / 2
}

fn utf16_length(text: &[u8]) -> usize {
    if text.is_ascii() {
        return text.len();
    }
    text.iter().map(|&byte| usize::from(byte & 0xC0 != 0x80) + usize::from(byte >= 0xF0)).sum()
}
