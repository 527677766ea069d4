//! The rows of the array that a JSON pointer leads to, in a stream of documents.

use std::io::{self, Read};

use lakeql_core::{Error, MAX_NESTING, Result};

/// No longer key is compared.
const KEY_BYTES: usize = 1024;

/// Passes on the array's items, set off by spaces. Of all else it passes on only the line ends, so that lines keep
/// their numbers, and checks only that brackets and quotes close.
pub(super) struct RowsAt<R> {
    text: R,
    pointer: String,
    steps: Vec<String>,
    /// The objects and arrays that are open, up to the array of rows.
    open: Vec<Container>,
    /// How deep the position is inside the array of rows, which counts too.
    depth_in_rows: usize,
    in_string: bool,
    is_escaped: bool,
    /// The last string outside the rows, with its quotes.
    string: Vec<u8>,
    /// Whether the next value lies on the way to the rows.
    is_on_path: bool,
    /// Whether this document has shown its rows.
    has_rows: bool,
}

struct Container {
    closing: u8,
    is_on_path: bool,
    items: usize,
}

impl<R> RowsAt<R> {
    pub fn new(pointer: &str, text: R) -> Result<Self> {
        if !pointer.is_empty() && !pointer.starts_with('/') {
            return Err(Error::config(format!(
                "--json-path is a pointer such as /data or /result/0/items, not {pointer:?}"
            )));
        }
        Ok(Self {
            text,
            pointer: pointer.into(),
            steps: pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect(),
            open: Vec::new(),
            depth_in_rows: 0,
            in_string: false,
            is_escaped: false,
            string: Vec::new(),
            is_on_path: true,
            has_rows: false,
        })
    }

    /// What to pass on for a byte.
    #[inline]
    fn take(&mut self, byte: u8) -> io::Result<Option<u8>> {
        let was_in_string = self.in_string;
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'\\' => self.is_escaped = self.in_string,
            b'"' => self.in_string = !self.in_string,
            _ => {}
        }
        if self.depth_in_rows == 0 {
            return self.outside_rows(byte, was_in_string).map(|()| (byte == b'\n').then_some(byte));
        }
        match byte {
            _ if was_in_string => {}
            b'{' | b'[' => self.depth_in_rows += 1,
            b'}' if self.depth_in_rows == 1 => return Err(io::Error::other("its brackets do not match")),
            b'}' | b']' => self.depth_in_rows -= 1,
            b',' if self.depth_in_rows == 1 => return Ok(Some(b' ')),
            _ => {}
        }
        Ok(Some(if self.depth_in_rows == 0 { self.end_value().map(|()| b' ')? } else { byte }))
    }

    fn outside_rows(&mut self, byte: u8, was_in_string: bool) -> io::Result<()> {
        let is_at_rows = self.is_on_path && self.open.len() == self.steps.len();
        match byte {
            _ if was_in_string => self.string.extend((self.string.len() < KEY_BYTES).then_some(byte)),
            b' ' | b'\t' | b'\r' | b'\n' => {}
            b'[' if is_at_rows && self.has_rows => return Err(self.fault("comes twice")),
            b'[' if is_at_rows => (self.depth_in_rows, self.has_rows, self.is_on_path) = (1, true, false),
            b'{' | b'[' if !is_at_rows && self.open.len() <= MAX_NESTING => {
                let closing = if byte == b'{' { b'}' } else { b']' };
                self.open.push(Container { closing, is_on_path: self.is_on_path, items: 0 });
                self.is_on_path = closing == b']' && self.leads_on(|| Some("0".into()));
            }
            b'{' | b'[' if !is_at_rows => {
                return Err(io::Error::other(format!("values nest deeper than the limit of {MAX_NESTING}")));
            }
            b'}' | b']' => match self.open.pop() {
                Some(container) if container.closing == byte => self.end_value()?,
                _ => return Err(io::Error::other("its brackets do not match")),
            },
            _ if is_at_rows => return Err(self.fault("is not an array")),
            _ if self.open.is_empty() => {
                return Err(io::Error::other("it has text that is not JSON, such as a comment"));
            }
            b'"' => self.string = vec![byte],
            b':' => self.is_on_path = self.leads_on(|| serde_json::from_slice(&self.string).ok()),
            b',' if let Some(container) = self.open.last_mut() => {
                container.items += 1;
                let index = (container.closing == b']').then_some(container.items);
                self.is_on_path = self.leads_on(|| index.map(|index| index.to_string()));
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether the member of the innermost container that has this name is on the way to the rows.
    fn leads_on(&self, name: impl FnOnce() -> Option<String>) -> bool {
        self.open.last().is_some_and(|it| it.is_on_path) && name().as_ref() == self.steps.get(self.open.len() - 1)
    }

    /// After a container, which may be a whole document.
    fn end_value(&mut self) -> io::Result<()> {
        self.is_on_path = self.open.is_empty();
        match self.open.is_empty() && !std::mem::take(&mut self.has_rows) {
            true => Err(self.fault("leads to nothing")),
            false => Ok(()),
        }
    }

    fn fault(&self, what: &str) -> io::Error {
        io::Error::other(format!("--json-path {} {what} in it", self.pointer))
    }
}

impl<R: Read> Read for RowsAt<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut kept = 0;
        while kept == 0 && !buffer.is_empty() {
            let count = self.text.read(buffer)?;
            if count == 0 {
                let is_whole = self.open.is_empty() && self.depth_in_rows == 0;
                return if is_whole {
                    Ok(0)
                } else {
                    Err(io::Error::other("its JSON is not closed; it may be cut short"))
                };
            }
            for at in 0..count {
                if let Some(byte) = self.take(buffer[at])? {
                    buffer[kept] = byte;
                    kept += 1;
                }
            }
        }
        Ok(kept)
    }
}
