//! Records as serde structs.

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use lakeql_types::rows::Reader;
use serde::de::DeserializeOwned;

use super::Records;
use crate::{Error, Result};

impl Records {
    /// Reads all rows as structs, maps or tuples: the reverse of [`from_rows`](Self::from_rows).
    ///
    /// Names match in any case, and a column that no field wants is passed over. NULL needs an `Option`, or a field with
    /// a default. A value that its type would round, cut or wrap is an error that names the row and the column.
    ///
    /// ```
    /// # use lakeql_core::Records;
    /// # #[tokio::main] async fn main() -> lakeql_core::Result<()> {
    /// #[derive(serde::Deserialize)]
    /// struct Order {
    ///     id: u32,
    ///     note: Option<String>,
    /// }
    ///
    /// let records = Records::from_json(&[serde_json::json!({"ID": 7, "note": null})])?;
    /// let orders: Vec<Order> = records.into_rows().await?;
    /// assert_eq!((orders[0].id, &orders[0].note), (7, &None));
    /// # Ok(()) }
    /// ```
    pub async fn into_rows<T: DeserializeOwned + Send + 'static>(self) -> Result<Vec<T>> {
        self.into_row_stream().try_collect().await
    }

    /// As [`into_rows`](Self::into_rows), holding one batch at a time. The first error ends the stream.
    pub fn into_row_stream<T: DeserializeOwned + Send + 'static>(self) -> BoxStream<'static, Result<T>> {
        let batches = stream::try_unfold((Reader::new(&self.schema), self), |(reader, mut records)| async move {
            let (mut reader, Some(batch)) = (reader?, records.try_next().await?) else { return Ok::<_, Error>(None) };
            let rows = stream::iter(reader.read(&batch)?).map(Ok);
            Ok(Some((rows, (Ok(reader), records))))
        });
        batches.try_flatten().boxed()
    }
}
