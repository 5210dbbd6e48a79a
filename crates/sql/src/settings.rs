//! What `SET` changes.

use lakehead_connector::{DataFormat, Error, Options, Result};

use crate::error::from_engine;
use crate::typing::Zone;

const FORMAT: &str = "lakehead.preferred_format";
const MEMORY: &str = "lakehead.memory_limit";
const OPTIMIZER: &str = "lakehead.optimizer";
const THREADS: &str = "lakehead.threads";
pub(crate) const TIME_ZONE: &str = "timezone";
const MAX_THREADS: usize = 1024;

#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) preferred_format: DataFormat,
    pub(crate) memory_limit: Option<u64>,
    pub(crate) optimizes: bool,
    /// One for each core, unless it is set.
    pub(crate) threads: Option<usize>,
    pub(crate) zone: Zone,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            preferred_format: DataFormat::default(),
            memory_limit: None,
            optimizes: true,
            threads: None,
            zone: Zone::utc(),
        }
    }
}

impl Settings {
    pub(crate) fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let wrong = |what: &str, right: &str| {
            Error::invalid(format!("{what} must be {right}, and not '{value}'"))
        };
        match (name.to_lowercase().as_str(), value.to_lowercase().as_str()) {
            (FORMAT, "row") => self.preferred_format = DataFormat::Row,
            (FORMAT, "packed_row") => self.preferred_format = DataFormat::PackedRow,
            (FORMAT, "columnar") => self.preferred_format = DataFormat::Columnar,
            (FORMAT, _) => return Err(wrong(FORMAT, "'row', 'packed_row' or 'columnar'")),
            (MEMORY, _) => {
                let size = Options::from_iter([(MEMORY, value)])
                    .size(MEMORY)
                    .ok()
                    .flatten();
                let size = size.filter(|&bytes| bytes > 0);
                self.memory_limit = Some(
                    size.ok_or_else(|| wrong("the memory limit", "a size such as 512MB or 8GB"))?,
                );
            }
            (OPTIMIZER, "on" | "true") => self.optimizes = true,
            (OPTIMIZER, "off" | "false") => self.optimizes = false,
            (OPTIMIZER, _) => return Err(wrong(OPTIMIZER, "'on' or 'off'")),
            (THREADS, _) => {
                let count = value
                    .parse()
                    .ok()
                    .filter(|count| (1..=MAX_THREADS).contains(count));
                self.threads =
                    Some(count.ok_or_else(|| wrong(THREADS, &format!("from 1 to {MAX_THREADS}")))?);
            }
            (TIME_ZONE, "default" | "local") => self.zone = Zone::utc(),
            (TIME_ZONE, _) => self.zone = Zone::named(value).map_err(from_engine)?,
            _ => {
                return Err(Error::invalid(format!(
                    "unknown setting {name}. There are TIME ZONE, {FORMAT}, {MEMORY}, {OPTIMIZER} and {THREADS}."
                )));
            }
        }
        Ok(())
    }
}
