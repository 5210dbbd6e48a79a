//! A table's protocol: which of its features Lakehead honours, and how it gains one.

use arrow::datatypes::{DataType, Fields};
use lakehead_connector::{Error, Result};

use crate::actions::Protocol;
use crate::types::has_zoneless_time;

const ZONELESS_TIME: &str = "timestampNtz";
pub(crate) const COLUMN_MAPPING: &str = "columnMapping";
pub(crate) const DELETION_VECTORS: &str = "deletionVectors";
pub(crate) const TYPE_WIDENING: &str = "typeWidening";

/// The features that the versions of the writer's protocol below 7 stand for, each with the first
/// that does.
const LEGACY_FEATURES: [(u32, &str); 7] = [
    (2, "appendOnly"),
    (2, "invariants"),
    (3, "checkConstraints"),
    (4, "changeDataFeed"),
    (4, "generatedColumns"),
    (5, COLUMN_MAPPING),
    (6, "identityColumns"),
];

/// The features that a reader must know, and that Lakehead does.
const READ: [&str; 11] = [
    COLUMN_MAPPING,
    ZONELESS_TIME,
    DELETION_VECTORS,
    TYPE_WIDENING,
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantShredding",
    "variantShredding-preview",
    "variantType",
    "variantType-preview",
];

/// The further ones that it honours as a writer. Those of the legacy versions are judged by their use.
const WRITTEN: [&str; 3] = ["allowColumnDefaults", "domainMetadata", "inCommitTimestamp"];

impl Protocol {
    /// The lowest that a new table can have.
    pub(crate) fn lowest() -> Self {
        Self {
            min_reader_version: 1,
            min_writer_version: 2,
            reader_features: None,
            writer_features: None,
        }
    }

    pub(crate) fn check_readable(&self) -> Result<()> {
        let unknown = self
            .reader_features
            .iter()
            .flatten()
            .find(|name| !READ.contains(&name.as_str()));
        let demand = match (self.min_reader_version, unknown) {
            (_, Some(feature)) => format!("the feature {feature}"),
            (1..=3, None) => return Ok(()),
            (version, None) => format!("the reader version {version}"),
        };
        Err(
            Error::unsupported(format!("it has {demand}, which Lakehead does not read."))
                .with_hint("Rewrite the table without that."),
        )
    }

    /// What it asks of a writer that Lakehead cannot do.
    pub(crate) fn unmet_demand(&self) -> Option<String> {
        let is_known = |name: &&str| {
            READ.contains(name)
                || WRITTEN.contains(name)
                || LEGACY_FEATURES.iter().any(|(_, known)| known == name)
        };
        let feature = self.features().into_iter().find(|name| !is_known(name));
        let version = Some(self.min_writer_version).filter(|&version| version > 7);
        feature
            .map(|name| format!("the feature {name}"))
            .or(version.map(|version| format!("the writer version {version}")))
    }

    pub(crate) fn allows_column_mapping(&self) -> bool {
        self.min_reader_version == 2
            || self
                .reader_features
                .iter()
                .flatten()
                .any(|name| name == COLUMN_MAPPING)
    }

    pub(crate) fn has(&self, feature: &str) -> bool {
        self.features().contains(&feature)
    }

    /// This protocol, raised if a table with `columns` needs that.
    pub(crate) fn allowing(&self, columns: &Fields) -> Self {
        match has_zoneless_time(&DataType::Struct(columns.clone())) {
            true => self.with(ZONELESS_TIME),
            false => self.clone(),
        }
    }

    /// This protocol, raised no further than it takes to have `feature`.
    pub(crate) fn with(&self, feature: &str) -> Self {
        if self.has(feature) && (feature != COLUMN_MAPPING || self.allows_column_mapping()) {
            return self.clone();
        }
        let legacy = LEGACY_FEATURES.iter().find(|(_, name)| *name == feature);
        if let Some(&(version, _)) = legacy.filter(|_| self.writer_features.is_none()) {
            return Self {
                min_reader_version: self
                    .min_reader_version
                    .max(1 + u32::from(feature == COLUMN_MAPPING)),
                min_writer_version: self.min_writer_version.max(version),
                ..self.clone()
            };
        }
        if !READ.contains(&feature) {
            let mut raised = self.clone();
            raised
                .writer_features
                .get_or_insert_default()
                .push(feature.to_owned());
            return raised;
        }
        let writers: Vec<_> = self
            .features()
            .into_iter()
            .filter(|name| *name != feature)
            .chain([feature])
            .map(str::to_owned)
            .collect();
        // The two lists must agree, which the two versions before them need not have.
        let readers = writers
            .iter()
            .filter(|name| READ.contains(&name.as_str()))
            .cloned()
            .collect();
        Self {
            min_reader_version: 3,
            min_writer_version: 7,
            reader_features: Some(readers),
            writer_features: Some(writers),
        }
    }

    /// The features that a writer must know.
    fn features(&self) -> Vec<&str> {
        let implied = LEGACY_FEATURES
            .iter()
            .filter(|(version, _)| *version <= self.min_writer_version);
        match &self.writer_features {
            Some(listed) => listed.iter().map(String::as_str).collect(),
            None => implied.map(|(_, name)| *name).collect(),
        }
    }
}
