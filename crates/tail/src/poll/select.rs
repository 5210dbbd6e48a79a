//! Which files need a look, and which mark each is of.

use std::collections::HashSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::Result;
use lakehead_store::blocking;

use super::{FILES_AT_ONCE, Polled, Poller};
use crate::identify::{Cast, Learned, Role, identify, unchanged};
use crate::ledger::Ledger;
use crate::listing::Listed;
use crate::position::{GONE_FILES, Mark, Position};

impl Poller {
    /// Those of `files` that need a look, and the marks in the `ledger` that they may be of. Of the files that it does
    /// not know it takes the `most` that come first, unless a mark has lost its file, which may be any of them.
    pub(super) async fn active(
        &self,
        mut files: Vec<Listed>,
        from: &Position,
        ledger: &Ledger,
        most: usize,
        learned: &mut Learned,
        poll: &mut Polled,
    ) -> Result<(Vec<Listed>, Vec<Mark>)> {
        let is_done = |mark: &&Mark| !mark.has_rest || !self.reader.is_finished;
        let (mut done, mut unfinished) = (HashSet::new(), Vec::new());
        let mut settled = Vec::from_iter(files.extract_if(.., |file| {
            let mark = ledger.unchanged(&file.path, file.stamp).filter(is_done);
            unfinished.extend(mark.filter(|mark| mark.has_rest));
            mark.is_some_and(|mark| done.insert(mark.id))
        }));
        poll.left.extend(
            unfinished
                .iter()
                .take(GONE_FILES)
                .map(|mark| self.half_written(&mark.path, mark.line)),
        );
        let mut revived = Vec::from_iter(
            ledger
                .marks()
                .filter(|mark| !done.contains(&mark.id))
                .cloned(),
        );
        let is_known = Vec::from_iter(unchanged(&files, from).iter().map(Option::is_some));
        if revived.is_empty()
            && is_known.iter().filter(|&&is_known| is_known).count() == from.files.len()
        {
            // A file that has no row yet must not keep others waiting.
            let has_no_row = |file: &Listed| !file.is_wanted || learned.is_passed_over(file);
            let (mut is_known, mut taken) = (is_known.into_iter(), 0);
            files.retain(|file| {
                let is_old = is_known.next() == Some(true) || has_no_row(file);
                taken += usize::from(!is_old);
                poll.behind += if is_old || taken <= most {
                    0
                } else {
                    file.stamp.size.max(1)
                };
                is_old || taken <= most
            });
        }
        // A new file may be a copy of one that is done with, or a link to it.
        self.learn_heads(&files, &from.with(revived.iter().cloned()), learned)
            .await?;
        let heads: HashSet<_> = learned.heads.values().flatten().collect();
        let namesakes = settled.extract_if(.., |file| {
            !heads.is_empty()
                && ledger
                    .unchanged(&file.path, file.stamp)
                    .is_some_and(|mark| heads.contains(&mark.head))
        });
        for file in namesakes {
            revived.extend(ledger.unchanged(&file.path, file.stamp).cloned());
            files.push(file);
        }
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok((files, revived))
    }

    /// The files that are there, and for each the id of its mark in `position`, if it has one.
    pub(crate) async fn roles(
        &self,
        position: &Position,
    ) -> Result<(Vec<Listed>, Vec<Option<u64>>)> {
        let files = self.location.list().await?.files;
        let roles = self
            .cast(&files, position, &mut Learned::default())
            .await?
            .roles;
        Ok((files, roles.iter().map(Role::id).collect()))
    }

    /// Reads the head of each file that has changed, and may matter.
    async fn learn_heads(
        &self,
        files: &[Listed],
        from: &Position,
        learned: &mut Learned,
    ) -> Result<()> {
        let marks = unchanged(files, from);
        let may_have_moved = marks.iter().flatten().count() < from.marks().count();
        let changed = files
            .iter()
            .zip(marks)
            .filter(|(file, mark)| mark.is_none() && (file.is_wanted || may_have_moved));
        let unseen: Vec<_> = changed
            .map(|(file, _)| file.clone())
            .filter(|file| !learned.heads.contains_key(&(file.path.clone(), file.stamp)))
            .collect();
        let look = |file: Listed| {
            let reader = Arc::clone(&self.reader);
            blocking(move || match reader.head(&file) {
                // A file that only shares the start of a name may be anything.
                Err(_) if !file.is_wanted => Ok(((file.path, file.stamp), None)),
                head => Ok(((file.path, file.stamp), head?)),
            })
        };
        let heads: Vec<_> = stream::iter(unseen)
            .map(look)
            .buffered(FILES_AT_ONCE)
            .try_collect()
            .await?;
        learned.heads.extend(heads);
        Ok(())
    }

    pub(super) async fn cast(
        &self,
        files: &[Listed],
        from: &Position,
        learned: &mut Learned,
    ) -> Result<Cast> {
        self.learn_heads(files, from, learned).await?;
        let (files, from, reader, mut taken) = (
            files.to_vec(),
            from.clone(),
            Arc::clone(&self.reader),
            std::mem::take(learned),
        );
        let cast;
        (cast, *learned) =
            blocking(move || Ok((identify(&files, &from, &mut taken, &reader)?, taken))).await?;
        Ok(cast)
    }
}
