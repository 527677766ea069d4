//! A function that lets a join compare whole rows while it carries only a number for each.

use std::sync::Arc;

use arrow::array::UInt64Array;
use arrow::datatypes::DataType;
use deltalake::datafusion::common::Result;
use deltalake::datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility};
use lakeql_core::strategy::row_hashes;

/// Its name in SQL. It takes columns of a table, and gives their [`row_hashes`].
pub(crate) const ROW_HASH: &str = "lakeql_hash";

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct RowHash(Signature);

impl Default for RowHash {
    fn default() -> Self {
        Self(Signature::variadic_any(Volatility::Immutable))
    }
}

impl ScalarUDFImpl for RowHash {
    fn name(&self) -> &str {
        ROW_HASH
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _columns: &[DataType]) -> Result<DataType> {
        Ok(DataType::UInt64)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let columns = call.args.into_iter().map(|it| it.into_array(call.number_rows)).collect::<Result<Vec<_>>>()?;
        Ok(ColumnarValue::Array(Arc::new(UInt64Array::from(row_hashes(&columns, call.number_rows)))))
    }
}
