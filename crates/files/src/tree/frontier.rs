//! The order and the pace in which folders are listed.

use lakehead_connector::{ReadContext, Result};

use super::{Listing, Tree};

const MAX_WIDTH: usize = 256;

/// Folders that wait to be listed, each with a note of type `T`.
///
/// They are taken depth first, so that the first rows come early. Each round lists twice as many
/// as the last: a query with a limit touches few, and a long one soon lists many at once.
pub(crate) struct Frontier<T> {
    /// The next one is last.
    waiting: Vec<(String, T)>,
    width: usize,
}

impl<T> Frontier<T> {
    pub(crate) fn new() -> Self {
        Self {
            waiting: Vec::new(),
            width: 1,
        }
    }

    /// Puts `folders`, in their order, ahead of those that already wait.
    pub(crate) fn prepend(&mut self, folders: Vec<(String, T)>) {
        self.waiting.extend(folders.into_iter().rev());
    }

    /// Drops the waiting folders whose notes `keep` refuses.
    pub(crate) fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        self.waiting.retain(|(_, note)| keep(note));
    }

    /// The notes of the folders that wait.
    pub(crate) fn notes(&self) -> impl Iterator<Item = &T> {
        self.waiting.iter().map(|(_, note)| note)
    }

    /// Lists the next few folders, without the files that later commits added. Whether one has taken any
    /// away is for a last [`Tree::confirm`] to tell. `None` means that none wait.
    /// `is_wanted_whole` tells by its note whether all that is under a folder will be listed.
    pub(crate) async fn next(
        &mut self,
        tree: &Tree,
        is_wanted_whole: impl Fn(&T) -> bool,
        cx: &ReadContext,
    ) -> Result<Option<Vec<(T, Listing)>>> {
        let round = self
            .waiting
            .drain(self.waiting.len().saturating_sub(self.width)..);
        let (folders, notes): (Vec<_>, Vec<_>) = round.rev().unzip();
        if folders.is_empty() {
            return Ok(None);
        }
        self.width = MAX_WIDTH.min(self.width * 2);
        let whole = folders
            .iter()
            .zip(&notes)
            .filter(|(_, note)| is_wanted_whole(note));
        let whole: Vec<_> = whole.map(|(folder, _)| folder.as_str()).collect();
        tree.prefetch(&whole, cx).await?;
        let mut listings = tree.list(&folders, cx).await?;
        if listings
            .iter()
            .flat_map(|listing| &listing.files)
            .any(|file| tree.view.may_be_later(file.name()))
        {
            tree.confirm(&mut listings).await?;
        }
        Ok(Some(notes.into_iter().zip(listings).collect()))
    }
}
