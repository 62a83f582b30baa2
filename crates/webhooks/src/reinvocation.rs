//! Which webhooks and policies run again in the second round of mutation.

use std::collections::HashSet;

use pintle_admission::Round;
use pintle_value::Value;

/// The plugins that keep something from the first round to the second.
#[derive(Clone, Copy, Default)]
pub(crate) enum Mutator {
    #[default]
    Policies,
    Webhooks,
}

/// What one plugin keeps.
#[derive(Default)]
pub(crate) struct Reinvocation {
    owner: Mutator,
    /// Those that want to see later changes, and have not missed one yet.
    satisfied: Vec<String>,
    due: HashSet<String>,
    last_output: Value,
}

type Memories = [Reinvocation; 2];

impl Reinvocation {
    pub fn resume(round: &mut Round, owner: Mutator, object: &Value) -> Reinvocation {
        let kept = round
            .memory
            .as_mut()
            .and_then(|memory| memory.downcast_mut::<Memories>());
        let mut own = kept
            .map(|kept| std::mem::take(&mut kept[owner as usize]))
            .unwrap_or_default();
        if round.is_second && own.last_output != *object {
            own.note_change();
        }
        Reinvocation { owner, ..own }
    }

    pub fn is_due(&self, id: &str) -> bool {
        self.due.contains(id)
    }

    /// One that wants to see later changes has run.
    pub fn note_call(&mut self, id: String) {
        self.satisfied.push(id);
    }

    pub fn note_change(&mut self) {
        self.due.extend(self.satisfied.drain(..));
    }

    pub fn keep(self, round: &mut Round, output: &Value) {
        // A clone shares the tree, and would make the next edit copy it.
        if round.is_second || (self.satisfied.is_empty() && self.due.is_empty()) {
            return;
        }
        let memory = round
            .memory
            .get_or_insert_with(|| Box::new(Memories::default()));
        if let Some(kept) = memory.downcast_mut::<Memories>() {
            let place = self.owner as usize;
            kept[place] = Reinvocation {
                last_output: output.clone(),
                ..self
            };
        }
    }
}
