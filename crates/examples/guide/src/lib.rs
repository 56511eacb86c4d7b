use lockstep_client::{ByClone, Effects, Game, Slot, Step};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tug {
    pub rope: i32,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Grip {
    pub pulling: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Yank;

#[derive(Serialize, Deserialize)]
pub struct Grunt(pub Slot);

impl Effects for Tug {
    type Effect = Grunt;
}

impl Game for Tug {
    type Input = Grip;
    type Command = Yank;
    type Rollback = ByClone;

    fn advance(&mut self, step: &Step<'_, Self>) {
        let side = |index: usize| [-1, 1][index % 2];
        for (index, grip) in step.inputs().iter().enumerate() {
            self.rope += side(index) * i32::from(grip.pulling);
        }
        for (slot, Yank) in step.commands() {
            self.rope += side(slot.index()) * 50;
            step.emit(Grunt(*slot));
        }
        self.rope = self.rope.clamp(-300, 300);
    }
}
