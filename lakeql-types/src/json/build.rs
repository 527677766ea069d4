//! A tape into a batch, a column at a time.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, ListArray, MapArray, PrimitiveArray, RecordBatch, RecordBatchOptions, StructArray,
};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Float32Type, Float64Type, Int32Type, Int64Type, SchemaRef};

use super::layout::{Layout, Node};
use super::shape::Named;
use super::tape::{Declared, MISSING, Tape, Token};
use crate::cast::Nulls;
use crate::infer::{ColumnReader, RELOAD, Reading};
use crate::text::{self, Problem};
use crate::{ColumnType, Error, Ident, Result};

/// A row with a value that its column cannot hold.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BadRow {
    /// Its index.
    pub row: usize,
    /// The column, and what is wrong with the value.
    pub why: String,
    /// What would load it, if it is valid but does not suit the column.
    pub remedy: Option<String>,
}

impl Layout {
    /// All rows of a tape, with NULL for each bad value; and the rows that have one, in order.
    /// `schema` is that of [`columns`](Self::columns).
    pub fn build(&self, tape: &Tape, schema: &SchemaRef) -> Result<(RecordBatch, Vec<BadRow>)> {
        let mut build = Build { tape, path: Vec::new(), bad: Vec::new() };
        let (slots, rows) = (build.slots(&self.fields, &tape.rows), tape.rows.len());
        let flags = |flags: BooleanBuffer| Arc::new(BooleanArray::from(flags)) as ArrayRef;
        let in_no_row = flags(BooleanBuffer::new_unset(rows));
        let presence = Vec::from_iter(self.reported.iter().map(|at| match &slots[*at][..] {
            [] => in_no_row.clone(),
            slots => flags(slots.iter().map(|slot| *slot != MISSING).collect()),
        }));
        let mut arrays = build.fields(&self.fields, slots, schema.fields(), rows)?;
        arrays.extend(presence);
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        build.bad.sort_by_key(|bad| bad.row);
        build.bad.dedup_by_key(|bad| bad.row);
        Ok((RecordBatch::try_new_with_options(schema.clone(), arrays, &options)?, build.bad))
    }
}

struct Build<'a> {
    tape: &'a Tape,
    /// The names that lead to the values being built.
    path: Vec<&'a str>,
    bad: Vec<BadRow>,
}

impl<'a> Build<'a> {
    /// `slots` has the token of each value.
    fn array(&mut self, node: &'a Node, slots: &[u32], data_type: &DataType) -> Result<ArrayRef> {
        let tape = self.tape;
        let is_keyed = |token| matches!(token, Token::Object(_) | Token::Map(_));
        match (node, data_type) {
            (Node::Leaf(reading), _) => self.leaf(reading, slots, true),
            (Node::Inferred(reading), _) => self.leaf(reading, slots, false),
            (Node::List(item), DataType::List(field)) => {
                let (lists, nulls) = self.keep(node, slots, |token| matches!(token, Token::List(_)));
                let mut items = Vec::new();
                let offsets = OffsetBuffer::from_lengths(lists.iter().map(|&list| {
                    let before = items.len();
                    items.extend(tape.items(list));
                    items.len() - before
                }));
                let values = self.array(item, &items, field.data_type())?;
                Ok(Arc::new(ListArray::try_new(field.clone(), offsets, values, nulls)?))
            }
            (Node::Struct(fields), DataType::Struct(types)) => {
                let (objects, nulls) = self.keep(node, slots, is_keyed);
                let slots = self.slots(fields, &objects);
                let arrays = self.fields(fields, slots, types, objects.len())?;
                Ok(Arc::new(StructArray::try_new(types.clone(), arrays, nulls)?))
            }
            (Node::Map(entry), DataType::Map(field, _)) if let DataType::Struct(types) = field.data_type() => {
                let (maps, nulls) = self.keep(node, slots, is_keyed);
                let (offsets, keys, values) = self.entries(&maps);
                let known = self.bad.len();
                let keys = self.array(&entry[0], &keys, types[0].data_type())?;
                if keys.null_count() > 0 {
                    let why = self.bad.get(known).map_or("a map has a NULL key", |bad| &bad.why);
                    return Err(Error::input(why));
                }
                let values = self.array(&entry[1], &values, types[1].data_type())?;
                let entries = StructArray::try_new(types.clone(), vec![keys, values], None)?;
                Ok(Arc::new(MapArray::try_new(field.clone(), offsets, entries, nulls, false)?))
            }
            _ => Err(Error::input(format!("{} cannot be built as {data_type}", node.column_type()))),
        }
    }

    /// The slots with a container of the wanted kind, and `MISSING` for the others.
    fn keep(&mut self, node: &Node, slots: &[u32], wanted: fn(Token) -> bool) -> (Vec<u32>, Option<NullBuffer>) {
        let kept = Vec::from_iter(slots.iter().map(|&at| match self.tape.token(at) {
            token if wanted(token) => at,
            Token::Null(_) => MISSING,
            _ => {
                self.refuse(at, Problem::Malformed, &Reading::of(node.column_type()));
                MISSING
            }
        }));
        let nulls = kept.contains(&MISSING).then(|| kept.iter().map(|&at| at != MISSING).collect());
        (kept, nulls)
    }

    /// For each field, the token of its value in each object; or nothing, if no object has it.
    fn slots(&mut self, fields: &Named<Node>, objects: &[u32]) -> Vec<Vec<u32>> {
        let tape = self.tape;
        let mut slots = vec![Vec::new(); fields.list.len()];
        let mut other_cases = HashMap::new();
        for (row, &object) in objects.iter().enumerate() {
            let mut likely = 0;
            for (key, value) in tape.pairs(object) {
                let name = tape.key(key);
                let in_other_case =
                    || *other_cases.entry(name).or_insert_with(|| fields.position_ignoring_case(name, usize::MAX));
                let field = fields.position(name, likely).or_else(in_other_case);
                if let Some(field) = field.filter(|field| slots[*field].is_empty()) {
                    slots[field] = vec![MISSING; objects.len()];
                }
                match field {
                    Some(field) if slots[field][row] == MISSING => (slots[field][row], likely) = (value, field + 1),
                    Some(_) => self.fail(key, format!("the key {} comes twice", text::quote(name))),
                    None => self.fail(key, format!("the key {} is not among the fields", text::quote(name))),
                }
            }
        }
        slots
    }

    fn fields(
        &mut self,
        fields: &'a Named<Node>,
        slots: Vec<Vec<u32>>,
        types: &arrow::datatypes::Fields,
        rows: usize,
    ) -> Result<Vec<ArrayRef>> {
        let (mut arrays, mut nulls) = (Vec::with_capacity(slots.len()), Nulls::new(rows));
        for (((name, node), slots), field) in fields.list.iter().zip(slots).zip(types) {
            self.path.push(name);
            let ty = field.data_type();
            arrays.push(if slots.is_empty() { nulls.of(ty) } else { self.array(node, &slots, ty)? });
            self.path.pop();
        }
        Ok(arrays)
    }

    fn entries(&mut self, maps: &[u32]) -> (OffsetBuffer<i32>, Vec<u32>, Vec<u32>) {
        let tape = self.tape;
        let (mut keys, mut values) = (Vec::new(), Vec::new());
        let offsets = OffsetBuffer::from_lengths(maps.iter().map(|&map| {
            let (before, mut seen) = (keys.len(), HashSet::new());
            for (key, value) in tape.pairs(map) {
                if matches!(tape.token(key), Token::Text(..)) && !seen.insert(tape.key(key)) {
                    self.fail(key, format!("the key {} comes twice", text::quote(tape.key(key))));
                }
                keys.push(key);
                values.push(value);
            }
            keys.len() - before
        }));
        (offsets, keys, values)
    }

    fn leaf(&mut self, reading: &Reading, slots: &[u32], parses_strings: bool) -> Result<ArrayRef> {
        if let Some(array) = self.native(&reading.ty, slots) {
            return Ok(array);
        }
        let tape = self.tape;
        let mut reader = ColumnReader::new(reading, slots.len())?;
        // A number has a decimal point, however the strings beside it are spelled.
        let comma = reading.has_decimal_comma();
        let misfits = |token| match token {
            Token::Null(_) => false,
            Token::Text(_, declared) => declared == Declared::Text && !parses_strings,
            _ => reading.ty == ColumnType::Binary,
        };
        let cell = |at| match tape.token(at) {
            Token::Null(_) => Some(None),
            token if misfits(token) => None,
            // Bytes from Rust are not in Base64.
            Token::Text(span, declared) if declared != Declared::Binary => Some(Some(span)),
            Token::Number(span, _) if !comma => Some(Some(span)),
            _ => None,
        };
        let mut spelled = Vec::new();
        while let Some(&at) = slots.get(reader.builder.len()) {
            if cell(at).is_some() {
                let cells = slots[reader.builder.len()..].iter().map_while(|&at| cell(at));
                reader.extend(&tape.bytes, cells, |index, _, problem| {
                    if let Some(problem) = problem {
                        self.refuse(slots[index], problem, reading);
                    }
                });
                continue;
            }
            spelled.clear();
            tape.spell(at, &mut spelled);
            let pushed =
                if misfits(tape.token(at)) { Err(Problem::Malformed) } else { reader.builder.push(Some(&spelled)) };
            if let Err(problem) = pushed {
                reader.builder.push_null();
                self.refuse(at, problem, reading);
            }
        }
        reader.finish()
    }

    /// Rust numbers that already have the column's type.
    fn native(&self, ty: &ColumnType, slots: &[u32]) -> Option<ArrayRef> {
        let integer = |token| if let Token::Integer(value, _) = token { Some(value) } else { None };
        let float = |token, wanted| match token {
            Token::Float(value, declared) if declared == wanted => Some(value),
            _ => None,
        };
        match ty {
            ColumnType::Int32 => self.primitive::<Int32Type>(slots, |token| integer(token)?.try_into().ok()),
            ColumnType::Int64 => self.primitive::<Int64Type>(slots, integer),
            ColumnType::Float32 => {
                self.primitive::<Float32Type>(slots, |token| Some(float(token, Declared::Float32)? as f32))
            }
            ColumnType::Float64 => self.primitive::<Float64Type>(slots, |token| float(token, Declared::Float64)),
            _ => None,
        }
    }

    fn primitive<T: ArrowPrimitiveType>(
        &self,
        slots: &[u32],
        value: impl Fn(Token) -> Option<T::Native>,
    ) -> Option<ArrayRef> {
        let mut array = PrimitiveArray::<T>::builder(slots.len());
        for &at in slots {
            match self.tape.token(at) {
                Token::Null(_) => array.append_null(),
                token => array.append_value(value(token)?),
            }
        }
        Some(Arc::new(array.finish()))
    }

    #[cold]
    fn refuse(&mut self, at: u32, problem: Problem, reading: &Reading) {
        let mut spelled = Vec::new();
        self.tape.spell(at, &mut spelled);
        let is_other_kind =
            reading.ty.is_nested() || matches!(self.tape.token(at), Token::List(_) | Token::Object(_) | Token::Map(_));
        let remedy =
            if is_other_kind { Some(RELOAD.into()) } else { reading.remedy(&self.spelled_path(), &spelled, problem) };
        self.fail(at, problem.describe(&spelled, &reading.ty));
        self.bad.last_mut().into_iter().for_each(|bad| bad.remedy.clone_from(&remedy));
    }

    fn spelled_path(&self) -> String {
        Vec::from_iter(self.path.iter().map(|name| Ident::new(*name).to_string())).join(".")
    }

    #[cold]
    fn fail(&mut self, at: u32, why: String) {
        let row = self.tape.rows.partition_point(|&start| start <= at) - 1;
        let path = self.spelled_path();
        self.bad.push(BadRow {
            row,
            remedy: None,
            why: if path.is_empty() { why } else { format!("column {path}: {why}") },
        });
    }
}
