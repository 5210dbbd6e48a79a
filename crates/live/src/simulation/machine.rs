//! The machine that the processes share, and the faults that are planned for one's next steps.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;
use futures::future::BoxFuture;

use super::disk::Files;
use super::store::Objects;

pub(super) struct Machine {
    pub(super) files: Files,
    pub(super) objects: Objects,
    pub(super) rng: Rng,
    /// A sync of a path that ends in this does nothing.
    pub(super) skipped_sync: Option<&'static str>,
    /// How many power cuts there have been.
    pub(super) boot: u64,
}

impl Machine {
    pub(super) fn cut_power(&mut self) {
        self.boot += 1;
        self.files.cut_power(&mut self.rng);
        self.objects.cut_power(&mut self.rng);
    }

    pub(super) fn syncs(&self, path: &str) -> bool {
        !self
            .skipped_sync
            .is_some_and(|skipped| path.ends_with(skipped))
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Fault {
    /// This many steps in a row fail, each after some or all of its effect.
    Errors(usize),
    /// Reads fail from here on.
    Reads,
    Kill,
    PowerCut,
}

/// What befalls a process during one operation. Each change to the disk or the store is a step.
#[derive(Default)]
pub(super) struct Plan {
    pub(super) steps: usize,
    pub(super) fault: Option<(usize, Fault)>,
    /// What another process does just before a step.
    pub(super) interlude: Option<(usize, BoxFuture<'static, ()>)>,
    /// Whether any of this has happened.
    pub(super) has_struck: bool,
}

/// What becomes of a step.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fate {
    Done,
    Fails,
    /// Its process dies in the middle of it.
    Dies,
}

/// One process's view of the machine. Clones are the same process.
#[derive(Clone)]
pub(super) struct Process {
    machine: Arc<Mutex<Machine>>,
    boot: u64,
    is_killed: Arc<AtomicBool>,
    pub(super) plan: Arc<Mutex<Plan>>,
}

impl Process {
    pub(super) fn start(machine: &Arc<Mutex<Machine>>) -> Self {
        let boot = machine.lock().unwrap().boot;
        Self {
            machine: Arc::clone(machine),
            boot,
            is_killed: Arc::default(),
            plan: Arc::default(),
        }
    }

    pub(super) fn is_dead(&self) -> bool {
        self.is_killed.load(Ordering::SeqCst) || self.machine().boot != self.boot
    }

    pub(super) fn machine(&self) -> MutexGuard<'_, Machine> {
        self.machine.lock().unwrap()
    }

    pub(super) fn read<T>(
        &self,
        read: impl FnOnce(&mut Machine) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut plan = self.plan.lock().unwrap();
        let fails = matches!(plan.fault, Some((first, Fault::Reads)) if plan.steps >= first);
        plan.has_struck |= fails;
        if fails || self.is_dead() {
            Err(failure())
        } else {
            read(&mut self.machine())
        }
    }

    /// Takes a step. `change` has some or all of its effect, as its fate says.
    pub(super) async fn step<T>(
        &self,
        change: impl FnOnce(&mut Machine, Fate) -> io::Result<T>,
    ) -> io::Result<T> {
        let interlude = {
            let mut plan = self.plan.lock().unwrap();
            let steps = plan.steps;
            let due = plan.interlude.take_if(|(step, _)| *step <= steps);
            plan.has_struck |= due.is_some();
            due
        };
        if let Some((_, interlude)) = interlude {
            interlude.await;
        }
        let mut plan = self.plan.lock().unwrap();
        if self.is_dead() {
            return Err(failure());
        }
        let step = plan.steps;
        plan.steps += 1;
        let fate = match plan.fault {
            Some((first, Fault::Errors(count))) if (first..first + count).contains(&step) => {
                Fate::Fails
            }
            Some((at, Fault::Kill | Fault::PowerCut)) if at == step => Fate::Dies,
            _ => Fate::Done,
        };
        let mut machine = self.machine();
        let outcome = change(&mut machine, fate);
        plan.has_struck |= fate != Fate::Done;
        self.is_killed.store(fate == Fate::Dies, Ordering::SeqCst);
        if fate == Fate::Dies && matches!(plan.fault, Some((_, Fault::PowerCut))) {
            machine.cut_power();
        }
        if fate == Fate::Done {
            outcome
        } else {
            Err(failure())
        }
    }
}

fn failure() -> io::Error {
    io::Error::other("a simulated fault")
}
