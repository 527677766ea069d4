//! The columns that the options add: constants, and each row's file.

use std::sync::Arc;

use arrow::array::{ArrayRef, DictionaryArray, Int32Array, StringArray};
use arrow::datatypes::{Field, FieldRef, Schema};
use futures::StreamExt;
use lakeql_core::{Column, ColumnType, Error, Ident, Records, Result};
use lakeql_types::infer::{Evidence, Habits, Reading, Spelling};

use crate::align::batch_of;
use crate::options::Options;
use crate::partitions::repeat;
use crate::source::Source;

/// What the column of files is called until the input's own columns have their names.
pub(crate) const FILE: &str = "lakeql_file";

#[derive(Clone)]
pub(crate) struct Added {
    constants: Vec<Constant>,
    file: Option<Ident>,
}

#[derive(Clone)]
struct Constant {
    name: Ident,
    value: Option<String>,
    reading: Reading,
}

impl Constant {
    fn array(&self, rows: usize) -> Result<ArrayRef> {
        repeat(&self.name, self.value.as_deref(), &self.reading, rows)
            .map_err(|error| error.context(format_args!("--set {}", self.name)))
    }
}

impl Added {
    pub fn new(options: &Options, table: &[Column], spelling: &Spelling) -> Result<Self> {
        let declared = |name: &Ident| options.types.iter().rfind(|column| column.name == *name).map(|it| &it.ty);
        if let Some(name) =
            options.file_column.as_ref().filter(|it| declared(it).is_some_and(|ty| *ty != ColumnType::Text))
        {
            return Err(Error::config(format!("--file-column {name} is text, and --type cannot change that")));
        }
        let mut added = Self { constants: Vec::new(), file: options.file_column.clone() };
        for (name, text) in &options.constants {
            if added.has(name) {
                return Err(Error::config(format!("the options add the column {name} twice")));
            }
            let value = Some(text.clone()).filter(|text| !text.is_empty() && !options.nulls.contains(text));
            let mut evidence = Evidence::default();
            value.iter().for_each(|text| evidence.observe(text.as_bytes(), spelling, &|| "--set".into()));
            let (given, spelling) = match declared(name) {
                Some(ty) => (Some(ty), &spelling.declared()),
                None => (table.iter().find(|column| column.name == *name).map(|column| &column.ty), spelling),
            };
            let reading = evidence.decide(&name.to_string(), given, spelling, Habits::default())?;
            let constant = Constant { name: name.clone(), value, reading };
            constant.array(1)?;
            added.constants.push(constant);
        }
        Ok(added)
    }

    pub fn has(&self, name: &Ident) -> bool {
        self.file.as_ref() == Some(name) || self.constants.iter().any(|constant| constant.name == *name)
    }

    /// Adds the constants, and then moves the column of files to the end.
    pub fn apply(&self, records: Records) -> Result<Records> {
        if self.constants.is_empty() && self.file.is_none() {
            return Ok(records);
        }
        let mut fields = records.schema().fields().to_vec();
        let file_at = self.file.as_ref().and_then(|_| fields.iter().position(|field| field.name() == FILE));
        let file = file_at.map(|at| fields.remove(at));
        if let Some(name) = fields.iter().map(|field| Ident::new(field.name())).find(|name| self.has(name)) {
            let flag = if self.file.as_ref() == Some(&name) { "--file-column" } else { "--set" };
            let error = Error::schema(format!("{flag} adds {name}, which the input has"));
            return Err(error.advise(format_args!("Choose another name, or pass --exclude {name} to replace it")));
        }
        // An input with no columns stays so, or it would make a table of these alone.
        let is_empty = fields.is_empty();
        let constants = if is_empty { Vec::new() } else { self.constants.clone() };
        fields.extend(constants.iter().map(|it| Arc::new(it.reading.ty.to_field(it.name.as_str()))));
        let named = file.zip(self.file.as_ref()).filter(|_| !is_empty);
        fields.extend(named.map(|(field, name)| Arc::new(Field::clone(&field).with_name(name.as_str()))));
        let schema = Arc::new(Schema::new(fields));
        let with = schema.clone();
        let batches = records.map(move |batch| {
            let (_, mut arrays, rows) = batch?.into_parts();
            let file = file_at.map(|at| arrays.remove(at)).filter(|_| !is_empty);
            let constants = constants.iter().map(|constant| constant.array(rows)).collect::<Result<Vec<_>>>()?;
            batch_of(&with, [arrays, constants, Vec::from_iter(file)].concat(), rows)
        });
        Ok(Records::from_stream(schema, batches))
    }
}

/// The column of files. For a write it is a dictionary, as a name may be far longer than a row.
pub(crate) fn file_field(options: &Options) -> FieldRef {
    let text = ColumnType::Text.to_field(FILE);
    let coded = Field::new_dictionary(FILE, arrow::datatypes::DataType::Int32, text.data_type().clone(), true);
    Arc::new(if options.plain_layouts { text } else { coded })
}

pub(crate) fn file_array(source: &Source, field: &Field, rows: usize) -> Result<ArrayRef> {
    let names = Arc::new(StringArray::from(vec![source.identity.as_str()]));
    let coded = DictionaryArray::try_new(Int32Array::from_value(0, rows), names)?;
    Ok(arrow::compute::cast(&coded, field.data_type())?)
}
