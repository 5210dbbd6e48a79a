//! The newest files stay open, so that one can be read to its end after a rotation has moved it to
//! another folder, or has removed it.

use std::collections::HashMap;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use lakehead_formats::RecordFormat;

use crate::listing::Listed;
use crate::position::Position;

const MAX_FILES: usize = 64;
/// A writer goes on in the old file until it is told of the rotation.
const GRACE: Duration = Duration::from_secs(60);

/// By the ids of their marks.
#[derive(Default)]
pub(crate) struct Held(HashMap<u64, Handle>);

struct Handle {
    file: File,
    format: RecordFormat,
    last_listed: Instant,
}

impl Held {
    /// Opens the newest of the `files` that have marks, and closes those that have long been gone.
    pub(crate) fn renew(&mut self, folder: &str, files: &[Listed], position: &Position) {
        let mut newest: Vec<_> = position.files.iter().collect();
        newest.sort_unstable_by_key(|mark| std::cmp::Reverse(mark.id));
        for mark in newest.into_iter().take(MAX_FILES) {
            if let Some(handle) = self.0.get_mut(&mark.id) {
                handle.last_listed = Instant::now();
            } else if self.0.len() < 2 * MAX_FILES
                && let Ok(index) = files.binary_search_by(|file| file.path.cmp(&mark.path))
                && let Ok(file) = File::open(format!("{folder}{}", mark.path))
            {
                let (format, last_listed) = (files[index].format, Instant::now());
                self.0.insert(
                    mark.id,
                    Handle {
                        file,
                        format,
                        last_listed,
                    },
                );
            }
        }
        self.0
            .retain(|_, handle| handle.last_listed.elapsed() < GRACE);
    }

    /// A path by which the file of a mark opens again, wherever it is.
    pub(crate) fn reach(&self, id: u64) -> Option<(String, RecordFormat)> {
        let handle = self.0.get(&id)?;
        Some((
            format!("/dev/fd/{}", handle.file.as_raw_fd()),
            handle.format,
        ))
    }

    /// Keeps a file open for as long as if it had just been listed.
    pub(crate) fn keep(&mut self, id: u64) {
        self.0
            .entry(id)
            .and_modify(|handle| handle.last_listed = Instant::now());
    }

    pub(crate) fn close(&mut self, id: u64) {
        self.0.remove(&id);
    }
}
