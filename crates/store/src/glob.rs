//! Globs, matched a folder at a time so that what cannot match is never listed.

use globset::GlobMatcher;
use lakehead_connector::{Error, Result};

const SPECIAL: [char; 4] = ['*', '?', '[', '{'];

/// A pattern for the paths below a folder.
pub struct Glob(Vec<Part>);

enum Part {
    /// `**`: any number of folders.
    AnyDepth,
    Name(GlobMatcher),
}

impl Glob {
    /// The folder before a location's first wildcard, and the pattern below it.
    pub fn split(location: &str) -> Option<(&str, &str)> {
        let first_wildcard = location.find(SPECIAL)?;
        Some(match location[..first_wildcard].rfind('/') {
            Some(slash) => location.split_at(slash + 1),
            None => (".", location),
        })
    }

    /// Reads a pattern.
    pub fn new(pattern: &str) -> Result<Self> {
        let part = |text| match (text, globset::Glob::new(text)) {
            ("**", _) => Ok(Part::AnyDepth),
            (_, Ok(glob)) => Ok(Part::Name(glob.compile_matcher())),
            (_, Err(error)) => Err(Error::invalid(format!(
                "no file is called {pattern}, and it is not a glob: {}",
                error.kind()
            ))),
        };
        let parts = pattern.split('/').filter(|part| !part.is_empty()).map(part);
        Ok(Self(parts.collect::<Result<_>>()?))
    }

    /// Whether the pattern asks for this file by its extension, as `*.dat` does and `*` does not.
    pub fn picks(&self, name: &str) -> bool {
        matches!(self.0.last(), Some(Part::Name(last)) if {
            let pattern = last.glob().glob();
            pattern.contains('.') && !pattern.ends_with('*') && last.is_match(name)
        })
    }

    /// How far a relative path of folders gets.
    pub fn after(&self, folders: &str) -> GlobProgress<'_> {
        let start = GlobProgress::new(&self.0, vec![0]);
        folders
            .split_terminator('/')
            .fold(start, |progress, name| progress.step(name))
    }
}

/// The positions in a pattern that a path may have reached.
pub struct GlobProgress<'a> {
    parts: &'a [Part],
    positions: Vec<usize>,
}

impl<'a> GlobProgress<'a> {
    fn new(parts: &'a [Part], mut positions: Vec<usize>) -> Self {
        for (position, part) in parts.iter().enumerate() {
            if matches!(part, Part::AnyDepth) && positions.contains(&position) {
                positions.push(position + 1);
            }
        }
        positions.sort_unstable();
        positions.dedup();
        Self { parts, positions }
    }

    /// How far the path gets with one more name.
    pub fn step(&self, name: &str) -> Self {
        let advance = |&position: &usize| match self.parts.get(position) {
            Some(Part::Name(pattern)) => pattern.is_match(name).then_some(position + 1),
            // Everything in a folder that matches the whole pattern belongs to it.
            Some(Part::AnyDepth) | None => Some(position),
        };
        Self::new(
            self.parts,
            self.positions.iter().filter_map(advance).collect(),
        )
    }

    /// Whether anything at or below the path may match.
    pub fn is_alive(&self) -> bool {
        !self.positions.is_empty()
    }

    /// Whether the path matches.
    pub fn is_complete(&self) -> bool {
        self.positions.contains(&self.parts.len())
    }
}
