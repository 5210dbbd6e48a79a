//! A connection's messages, and the queries that go by them.

use std::io;
use std::str::FromStr;

use bytes::BytesMut;
use lakehead_connector::Result;
use postgres_protocol::message::frontend;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};

use crate::error::{Failure, lost, nonsense};

const READ_BYTES: usize = 256 << 10;

pub(crate) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

pub(crate) struct Connection {
    pub(crate) input: Input,
    pub(crate) output: Output,
}

/// What the server sends.
pub(crate) struct Input {
    socket: ReadHalf<Box<dyn Socket>>,
    title: String,
    /// What has come, of which the first `taken` bytes were messages.
    buffer: Vec<u8>,
    taken: usize,
}

pub(crate) struct Output {
    socket: WriteHalf<Box<dyn Socket>>,
    title: String,
}

/// A row of a query's answer.
pub(crate) struct Answer(Vec<Option<String>>);

impl Answer {
    pub(crate) fn text(&self, column: usize) -> &str {
        self.0
            .get(column)
            .and_then(Option::as_deref)
            .unwrap_or_default()
    }

    pub(crate) fn is_true(&self, column: usize) -> bool {
        self.text(column) == "t"
    }

    pub(crate) fn parse<T: FromStr>(&self, column: usize) -> Result<T> {
        self.text(column).parse().map_err(|_| nonsense())
    }
}

impl Connection {
    pub(crate) fn new(socket: Box<dyn Socket>, title: String) -> Self {
        let (input, output) = tokio::io::split(socket);
        Self {
            input: Input {
                socket: input,
                title: title.clone(),
                buffer: Vec::new(),
                taken: 0,
            },
            output: Output {
                socket: output,
                title,
            },
        }
    }

    /// Runs one statement, and gives its rows.
    pub(crate) async fn query(&mut self, sql: &str) -> Result<Vec<Answer>, Failure> {
        self.output.send(|out| frontend::query(sql, out)).await?;
        let mut rows = Vec::new();
        loop {
            match self.input.next().await? {
                (b'D', body) => rows.push(answer(body).ok_or_else(nonsense)?),
                (b'Z', _) => return Ok(rows),
                _ => {}
            }
        }
    }

    /// The same, for one that gives one row.
    pub(crate) async fn query_one(&mut self, sql: &str) -> Result<Answer, Failure> {
        Ok(self.query(sql).await?.pop().ok_or_else(nonsense)?)
    }

    /// Starts a `COPY` or a replication, whose data follows.
    pub(crate) async fn start(&mut self, sql: &str) -> Result<(), Failure> {
        self.output.send(|out| frontend::query(sql, out)).await?;
        while !matches!(self.input.next().await?.0, b'H' | b'W') {}
        Ok(())
    }
}

impl Input {
    /// The next message's tag and body. After the server's refusal the connection is of no more use.
    pub(crate) async fn next(&mut self) -> Result<(u8, &[u8]), Failure> {
        while self.length()?.is_none() {
            self.fill().await?;
        }
        self.buffered()?.ok_or_else(|| nonsense().into())
    }

    /// The same, if it has come already.
    pub(crate) fn buffered(&mut self) -> Result<Option<(u8, &[u8])>, Failure> {
        let Some(length) = self.length()? else {
            return Ok(None);
        };
        let message = &self.buffer[self.taken..][..length];
        self.taken += length;
        match message[0] {
            b'E' => Err(Failure::said(&self.title, &message[5..])),
            tag => Ok(Some((tag, &message[5..]))),
        }
    }

    /// Waits for more bytes, and says how many came. Dropping it loses nothing.
    pub(crate) async fn fill(&mut self) -> Result<usize> {
        self.buffer.drain(..std::mem::take(&mut self.taken));
        match self.buffer.is_empty() && self.buffer.capacity() > 4 * READ_BYTES {
            true => self.buffer.shrink_to(READ_BYTES),
            false => self.buffer.reserve(READ_BYTES),
        }
        match self.socket.read_buf(&mut self.buffer).await {
            Ok(0) => Err(self.lost("it has closed the connection")),
            outcome => outcome.map_err(|error| self.lost(error)),
        }
    }

    pub(crate) fn lost(&self, cause: impl std::fmt::Display) -> lakehead_connector::Error {
        lost(&self.title, cause)
    }

    /// That of the next message, if all of it has come.
    fn length(&self) -> Result<Option<usize>> {
        let rest = &self.buffer[self.taken..];
        let Some(&[_, length @ ..]) = rest.first_chunk::<5>() else {
            return Ok(None);
        };
        let length = usize::try_from(i32::from_be_bytes(length))
            .ok()
            .filter(|&length| length >= 4)
            .ok_or_else(nonsense)?;
        Ok((length < rest.len()).then_some(length + 1))
    }
}

impl Output {
    pub(crate) async fn send(
        &mut self,
        write: impl FnOnce(&mut BytesMut) -> io::Result<()>,
    ) -> Result<()> {
        let mut bytes = BytesMut::new();
        write(&mut bytes).map_err(|error| {
            lakehead_connector::Error::invalid(format!(
                "a name or a password cannot be sent to PostgreSQL: {error}"
            ))
        })?;
        let sent = async {
            self.socket
                .write_all(&bytes)
                .await
                .and(self.socket.flush().await)
        };
        sent.await.map_err(|error| lost(&self.title, error))
    }
}

fn answer(mut body: &[u8]) -> Option<Answer> {
    let count = u16::from_be_bytes(take(&mut body)?);
    let value =
        |_| Some(take_value(&mut body)?.map(|bytes| String::from_utf8_lossy(bytes).into_owned()));
    (0..count).map(value).collect::<Option<_>>().map(Answer)
}

/// Splits some bytes off the start of `input`.
pub(crate) fn take<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    input.split_off(..N)?.try_into().ok()
}

/// Splits off a length and that many bytes. A length below zero is a null.
pub(crate) fn take_value<'a>(input: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match usize::try_from(i32::from_be_bytes(take(input)?)) {
        Ok(length) => input.split_off(..length).map(Some),
        Err(_) => Some(None),
    }
}
