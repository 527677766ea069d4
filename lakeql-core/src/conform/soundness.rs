//! Whether a load can be done with the columns that it sends. No I/O.

use super::{Fill, Matching, Shape, partitioning};
use crate::{Column, ColumnType, Error, Ident, LoadStrategy, Result, Transform, VALID_TO};

impl Matching<'_> {
    pub(super) fn check_shape(&self, shape: &Shape) -> Result<()> {
        let table = self.table;
        let filled = shape.filled();
        let has_values = |name: &Ident| filled.contains(name);
        let counter = self.options.auto_increment.as_ref();
        if let Some(column) = counter.and_then(|name| shape.definition.column(name))
            && !column.ty.is_integer()
        {
            return Err(Error::schema(format!("the auto-increment column {} is a {}", column.name, column.ty)));
        }
        // An upsert may match every row, and then needs no value for a column that it leaves out.
        if !self.load.updates() && !matches!(self.load, LoadStrategy::Delete(_)) {
            let mut required = shape.definition.columns.iter().filter(|column| !column.nullable);
            if let Some(Column { name, .. }) = required.find(|c| !has_values(&c.name) && Some(&c.name) != counter) {
                return Err(Error::constraint(format!("column {name} of {table} is NOT NULL, and the input lacks it")));
            }
            let lacks =
                |name: &Ident| shape.definition.column(name).is_some() && !has_values(name) && Some(name) != counter;
            let mut levels =
                shape.definition.partitioning.iter().filter(|field| !matches!(field.transform, Transform::Other(_)));
            if let Some(field) = levels.find(|field| lacks(&field.column)) {
                return Err(Error::schema(format!("{table} is partitioned by {field}, which the input lacks"))
                    .advise("Give the input that column, with NULLs if they are meant"));
            }
        }
        if *self.load == LoadStrategy::OverwritePartitions {
            if shape.definition.partitioning.is_empty() {
                return Err(Error::config(format!("{table} has no partitions to overwrite"))
                    .advise("Use full_load, or give a new table a `partition_by`"));
            }
            if let Some(field) = shape.definition.partitioning.iter().find(|field| !has_values(&field.column)) {
                return Err(Error::schema(format!("{table} is partitioned by {field}, which the input lacks")));
            }
            self.check_components(shape)?;
        }
        self.check_validity(shape)
    }

    fn check_validity(&self, shape: &Shape) -> Result<()> {
        let (table, definition, names) = (self.table, &shape.definition, self.load.validity());
        for Column { name, ty, nullable, .. } in names.iter().filter_map(|name| definition.column(name)) {
            if !matches!(ty, ColumnType::ZonedTimestamp(3..)) || (!nullable && name.matches(VALID_TO)) {
                let wanted = "a nullable timestamp(3) with time zone, or a finer one";
                return Err(Error::schema(format!("column {name} of {table} is a {ty}, and scd2 needs {wanted}")));
            }
        }
        // Components are computed before the commit, which sets these times.
        let levels = definition.partitioning.iter().filter_map(|level| definition.column(&level.column));
        let mut sources =
            levels.filter_map(|level| partitioning::component_source(definition, level, self.capabilities));
        match sources.find(|(source, _)| names.contains(source)) {
            Some((source, _)) => Err(Error::unsupported(format!(
                "scd2 cannot keep a {} table partitioned by parts of {source}",
                self.capabilities.label
            ))),
            None => Ok(()),
        }
    }

    /// Fails if a partition holds several periods, such as every January, of which an overwrite means one.
    fn check_components(&self, shape: &Shape) -> Result<()> {
        for (level, fill) in shape.sent.iter().zip(&shape.fills) {
            if let Fill::Component(at, component) = *fill
                && let source = &shape.sent[at].name
                && let Some(missing) =
                    partitioning::missing_coarser(&shape.definition.partitioning, source, component).pop()
            {
                let (table, level, component, missing) =
                    (self.table, &level.name, component.as_str(), missing.as_str());
                return Err(Error::unsupported(format!(
                    "{table} is partitioned by {level} and not by the {missing}, so an overwrite would remove that {component} of every {missing}"
                ))
                .advise("Reload it once, in a full load with schema `replace` and the same `partition_by`, which adds the coarser levels"));
            }
        }
        Ok(())
    }
}
