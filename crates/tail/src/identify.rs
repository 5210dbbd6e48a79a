//! Matches the files that are there to the marks of those that were read. Every call blocks.

use std::collections::{HashMap, HashSet};

use lakehead_connector::Result;
use lakehead_store::Stamp;

use crate::listing::{Listed, folder_of, keys_of};
use crate::position::{Mark, Position};
use crate::reader::{FileReader, Fit, raced};
use crate::rotation::derives_from;

/// How many files with the same first row as a new one are checked for a rename that raced with the listing.
const NAMESAKES: usize = 16;

/// What a file turns out to be.
#[derive(Clone)]
pub(crate) enum Role {
    /// The one that this mark is of, under any name.
    Known(Mark),
    /// One that has not been read, with this head.
    New(u64),
    /// The copy that a rotation made before the last rows of this mark came. All of it was read.
    Spent(Mark),
    /// A copy of the file at this path, or a link to it. It counts once that is gone.
    Copy(String),
    /// It has no row, or cannot be told yet.
    Unknown,
}

impl Role {
    /// The id of its mark, if it has been read.
    pub(crate) fn id(&self) -> Option<u64> {
        if let Self::Known(mark) = self {
            Some(mark.id)
        } else {
            None
        }
    }
}

/// What was learned of files that have no mark, for as long as their stamps stay.
#[derive(Default)]
pub(crate) struct Learned {
    pub(crate) heads: HashMap<(String, Stamp), Option<u64>>,
    /// Whether one that has no row has the start of one.
    pub(crate) rowless: HashMap<(String, Stamp), crate::reader::Rowless>,
    passed_over: HashSet<(String, Stamp)>,
    /// Each copy's path and stamp, and the path of its original.
    copies: HashSet<(String, Stamp, String)>,
}

impl Learned {
    /// Whether a file has been looked at, and has no row or is a copy.
    pub(crate) fn is_passed_over(&self, file: &Listed) -> bool {
        self.passed_over.contains(&(file.path.clone(), file.stamp))
    }
}

/// A role for each file, and the marks that no file has.
pub(crate) struct Cast {
    pub(crate) roles: Vec<Role>,
    pub(crate) lost: Vec<Mark>,
}

/// Those of `files` that are as their marks last saw them.
pub(crate) fn unchanged<'a>(files: &[Listed], position: &'a Position) -> Vec<Option<&'a Mark>> {
    let by_path: HashMap<_, _> = position
        .files
        .iter()
        .map(|mark| (&mark.path, mark))
        .collect();
    files
        .iter()
        .map(|file| {
            by_path
                .get(&file.path)
                .copied()
                .filter(|mark| mark.stamp == file.stamp)
        })
        .collect()
}

/// `learned` has the head of every file that has changed, and may matter.
pub(crate) fn identify(
    files: &[Listed],
    position: &Position,
    learned: &mut Learned,
    reader: &FileReader,
) -> Result<Cast> {
    let mut roles: Vec<_> = unchanged(files, position)
        .into_iter()
        .map(|mark| mark.cloned().map_or(Role::Unknown, Role::Known))
        .collect();
    let held: HashSet<_> = roles.iter().filter_map(Role::id).collect();
    let mut lost: Vec<_> = position
        .marks()
        .filter(|mark| !held.contains(&mark.id))
        .cloned()
        .collect();
    let head = |index: usize| {
        Some((
            index,
            (*learned
                .heads
                .get(&(files[index].path.clone(), files[index].stamp))?)?,
        ))
    };
    let mut open: Vec<_> = (0..files.len())
        .filter(|&index| matches!(roles[index], Role::Unknown))
        .filter_map(head)
        .collect();
    // A copy's name is longer than its original's, which so comes first.
    open.sort_by_key(|&(index, _)| files[index].path.len());

    // Many files may have been removed, and the searches below go through every mark.
    let heads: HashSet<_> = open.iter().map(|(_, head)| *head).collect();
    let all_lost = Vec::from_iter(lost.iter().map(|mark| mark.id));
    let unclaimed = Vec::from_iter(lost.extract_if(.., |mark| !heads.contains(&mark.head)));
    // A file has its own mark if it can. Any other must have been renamed, within its partition.
    for is_renamed in [false, true] {
        for &(index, head) in &open {
            let (file, Role::Unknown) = (&files[index], &roles[index]) else {
                continue;
            };
            let is_candidate = |mark: &Mark| match is_renamed {
                false => mark.path == file.path,
                true => mark.path != file.path && keys_of(&mark.path) == keys_of(&file.path),
            };
            let mut candidates: Vec<_> = (0..lost.len())
                .filter(|&index| lost[index].head == head && is_candidate(&lost[index]))
                .collect();
            candidates.sort_by_key(|&index| {
                (
                    lost[index].stamp != file.stamp,
                    std::cmp::Reverse(lost[index].offset),
                )
            });
            for candidate in candidates {
                let mark = &lost[candidate];
                if mark.stamp == file.stamp || reader.fit(file, mark)? == Fit::Holds {
                    roles[index] = Role::Known(lost.remove(candidate));
                    break;
                }
            }
        }
    }

    let (mut namesakes, mut inodes) = (HashMap::<_, Vec<usize>>::new(), HashMap::new());
    let is_open = |index: usize| matches!(roles[index], Role::Unknown) && files[index].is_wanted;
    let open_heads: HashSet<_> = open
        .iter()
        .filter(|(index, _)| is_open(*index))
        .map(|(_, head)| *head)
        .collect();
    for (index, role) in roles.iter().enumerate() {
        if let Role::Known(mark) = role
            && open_heads.contains(&mark.head)
        {
            inodes.extend(reader.inode(&files[index]).map(|inode| (inode, index)));
            namesakes
                .entry((folder_of(&files[index].path), mark.head))
                .or_default()
                .push(index);
        }
    }
    for (index, head) in open {
        let file = &files[index];
        if matches!(roles[index], Role::Unknown) && file.is_wanted {
            let first_name = reader
                .inode(file)
                .map_or(index, |inode| *inodes.entry(inode).or_insert(index));
            if first_name != index {
                roles[index] = Role::Copy(files[first_name].path.clone());
                continue;
            }
            let namesakes = namesakes.entry((folder_of(&file.path), head)).or_default();
            let others = namesakes.iter().map(|&index| &files[index]);
            roles[index] = match copied(file, head, others, learned, reader)? {
                Some(original) => Role::Copy(original),
                None => spent_or_new(file, head, &mut lost, position, reader)?,
            };
            namesakes
                .extend(matches!(roles[index], Role::New(_) | Role::Spent(_)).then_some(index));
        }
    }
    let is_listed = |path: &String, stamp: &Stamp| {
        files
            .binary_search_by(|listed| listed.path.cmp(path))
            .is_ok_and(|index| files[index].stamp == *stamp)
    };
    learned
        .heads
        .retain(|(path, stamp), _| is_listed(path, stamp));
    learned
        .rowless
        .retain(|(path, stamp), _| is_listed(path, stamp));
    learned
        .copies
        .retain(|(path, stamp, _)| is_listed(path, stamp));
    let passed = files
        .iter()
        .zip(&roles)
        .filter(|(_, role)| matches!(role, Role::Copy(_) | Role::Unknown));
    learned.passed_over = passed
        .map(|(file, _)| (file.path.clone(), file.stamp))
        .collect();
    let mut left: HashMap<_, _> = lost
        .into_iter()
        .chain(unclaimed)
        .map(|mark| (mark.id, mark))
        .collect();
    let lost = all_lost.iter().filter_map(|id| left.remove(id)).collect();
    Ok(Cast { roles, lost })
}

/// The path of the one among `namesakes` that `file` is a rotation's copy of.
fn copied<'a>(
    file: &Listed,
    head: u64,
    namesakes: impl Iterator<Item = &'a Listed>,
    learned: &mut Learned,
    reader: &FileReader,
) -> Result<Option<String>> {
    for (count, other) in namesakes.enumerate() {
        let (is_related, pair) = (
            derives_from(&file.path, &other.path),
            (file.path.clone(), file.stamp, other.path.clone()),
        );
        if learned.copies.contains(&pair) {
            return Ok(Some(pair.2));
        }
        // If the other is not what it was listed as, it may have been renamed to `file` since.
        if (is_related || count < NAMESAKES) && reader.head(other)? != Some(head) {
            return Err(raced().at(&other.path));
        }
        if is_related && reader.is_copy(file, other)? {
            learned.copies.insert(pair);
            return Ok(Some(other.path.clone()));
        }
    }
    Ok(None)
}

fn spent_or_new(
    file: &Listed,
    head: u64,
    lost: &mut Vec<Mark>,
    position: &Position,
    reader: &FileReader,
) -> Result<Role> {
    for index in (0..lost.len()).filter(|&index| lost[index].head == head) {
        let mark = &lost[index];
        let was_there = || position.files.iter().any(|known| known.id == mark.id);
        match (mark.path != file.path)
            .then(|| reader.fit(file, mark))
            .transpose()?
        {
            Some(Fit::Shorter) if derives_from(&file.path, &mark.path) && was_there() => {
                return Ok(Role::Spent(lost.remove(index)));
            }
            Some(Fit::Unfinished) if derives_from(&file.path, &mark.path) => {
                return Ok(Role::Unknown);
            }
            _ => {}
        }
    }
    Ok(Role::New(head))
}
