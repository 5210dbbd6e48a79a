//! Calls in Thrift's binary protocol, each bounded in time.

use std::io::{self, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use lakehead_connector::{Error, ErrorKind, Result};
use lakehead_store::blocking;
use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TInputProtocol, TMessageIdentifier, TMessageType,
    TOutputProtocol,
};

use super::value::Struct;
use crate::remote::{Backoff, CONNECT_TIMEOUT, Effect, quoted};

const MAX_NESTING: usize = 32;

pub(super) struct Connections {
    /// Servers of one metastore, as `HOST:PORT`.
    servers: Vec<String>,
    pub(super) timeout: Duration,
    idle: Mutex<Vec<TcpStream>>,
}

/// What a call has given: its value as the field 0, or else an exception under that one's number.
pub(super) struct Reply {
    pub(super) fields: Struct,
    /// Whether it is none of the call's own exceptions.
    is_unforeseen: bool,
}

enum Failure {
    Unreached(io::Error),
    TimedOut,
    Broken,
}

/// A socket that gives up at some time, however slowly its bytes come.
struct Timed<'a> {
    socket: &'a TcpStream,
    deadline: Instant,
}

impl Read for Timed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // A timeout of zero is an error.
        self.socket.set_read_timeout(Some(
            self.deadline.saturating_duration_since(Instant::now()),
        ))?;
        self.socket.read(buffer)
    }
}

impl Reply {
    /// The number and the message of its exception. One that the call does not declare has the number -1.
    pub(super) fn thrown(&self) -> Option<(i16, String)> {
        match self.is_unforeseen {
            true => Some((-1, quoted(&self.fields.text(1)))),
            false => self
                .fields
                .0
                .keys()
                .find(|&&id| id != 0)
                .map(|&id| (id, quoted(&self.fields.inner(id).text(1)))),
        }
    }
}

impl Connections {
    pub(super) fn new(servers: Vec<String>, timeout: Duration) -> Arc<Self> {
        Arc::new(Self {
            servers,
            timeout,
            idle: Mutex::default(),
        })
    }

    pub(super) fn title(&self) -> String {
        format!("the metastore at {}", self.servers.join(","))
    }

    pub(super) async fn call(
        self: &Arc<Self>,
        method: &'static str,
        arguments: Struct,
        effect: Effect,
    ) -> Result<Reply> {
        let (mut backoff, arguments) = (Backoff::start(), Arc::new(arguments));
        loop {
            tracing::debug!(method, "calling the metastore");
            let (own, arguments) = (Arc::clone(self), Arc::clone(&arguments));
            let failure =
                match blocking(move || Ok(own.try_call(method, &arguments, effect))).await? {
                    Ok(reply) => return Ok(reply),
                    Err(failure) => failure,
                };
            let (problem, hint) = match &failure {
                Failure::Unreached(error) => (
                    format!("cannot be reached ({error})"),
                    "Check its address, and that it runs.",
                ),
                Failure::TimedOut => (
                    "has not answered in time".to_owned(),
                    "Try again, or raise its option timeout.",
                ),
                Failure::Broken => (
                    format!("has broken {method} off, or has not answered in Thrift"),
                    "Check its address. Kerberos, TLS and Thrift over HTTP are not supported.",
                ),
            };
            let error =
                Error::new(ErrorKind::Io, format!("{} {problem}.", self.title())).with_hint(hint);
            if effect == Effect::Once && !matches!(failure, Failure::Unreached(_)) {
                return Err(error.with_unknown_outcome());
            }
            if !backoff.wait(Duration::ZERO).await {
                return Err(error);
            }
        }
    }

    fn try_call(&self, method: &str, arguments: &Struct, effect: Effect) -> Result<Reply, Failure> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        // The server may have closed an idle one, and a call that fails on it cannot be told from one that was lost.
        let reused = idle().pop().filter(|_| effect == Effect::Repeatable);
        let socket = reused
            .map_or_else(|| self.connect(), Ok)
            .map_err(Failure::Unreached)?;
        let deadline = Instant::now() + self.timeout;
        let exchange = || {
            let mut request = Vec::new();
            let mut output = TBinaryOutputProtocol::new(&mut request, true);
            output.write_message_begin(&TMessageIdentifier::new(method, TMessageType::Call, 0))?;
            arguments.write(&mut output)?;
            (&socket).write_all(&request)?;
            let mut input = TBinaryInputProtocol::new(
                BufReader::with_capacity(
                    1 << 16,
                    Timed {
                        socket: &socket,
                        deadline,
                    },
                ),
                true,
            );
            let is_unforeseen = input.read_message_begin()?.message_type != TMessageType::Reply;
            Struct::read(&mut input, MAX_NESTING).map(|fields| Reply {
                fields,
                is_unforeseen,
            })
        };
        let reply = exchange().map_err(|error: thrift::Error| {
            tracing::debug!(method, ?error, "a call has failed");
            idle().clear();
            if Instant::now() >= deadline {
                Failure::TimedOut
            } else {
                Failure::Broken
            }
        })?;
        idle().push(socket);
        Ok(reply)
    }

    fn connect(&self) -> io::Result<TcpStream> {
        let mut outcome = Err(io::ErrorKind::AddrNotAvailable.into());
        for server in &self.servers {
            outcome = outcome.or_else(|_: io::Error| {
                let unknown = Err(io::ErrorKind::AddrNotAvailable.into());
                server.to_socket_addrs()?.fold(unknown, |outcome, address| {
                    outcome.or_else(|_: io::Error| {
                        TcpStream::connect_timeout(&address, CONNECT_TIMEOUT)
                    })
                })
            });
        }
        let socket = outcome?;
        socket.set_nodelay(true)?;
        socket.set_write_timeout(Some(self.timeout))?;
        Ok(socket)
    }
}
