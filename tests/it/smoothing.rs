//! A smoother hides the jump of a correction, on the frames that a real engine runs.

use lockstep_client::{Frame, Slot, Smoother, StateError, Status};
use lockstep_core::{Engine, EngineOptions, Simulation, SlotInput};
use lockstep_tests::millis;

const PERIOD_MS: u64 = 17;

/// It walks to the right by its input on each frame.
struct Walker(f32);

impl Simulation for Walker {
    type Saved = f32;

    fn advance(&mut self, _: Frame, inputs: &[SlotInput]) {
        self.0 += f32::from(inputs[0].held().first().copied().unwrap_or(0));
    }

    fn save(&self, _: Option<f32>) -> f32 {
        self.0
    }

    fn load(&mut self, saved: &f32) {
        self.0 = *saved;
    }

    fn write_state(&self, _: &mut Vec<u8>) {}

    fn read_state(&mut self, _: &[u8]) -> Result<(), StateError> {
        Ok(())
    }
}

struct Scene {
    engine: Engine<f32>,
    walker: Walker,
    smoother: Smoother<(), 1>,
    provided: Frame,
}

impl Scene {
    /// It really stopped at 1.
    fn after_a_wrong_guess(smoother: Smoother<(), 1>) -> Self {
        let mut scene = Self::after_a_guess(smoother);
        scene.provide(0);
        scene
    }

    /// The walker is guessed to have walked to 7, at a speed of 1.
    fn after_a_guess(smoother: Smoother<(), 1>) -> Self {
        let engine = Engine::new(1, EngineOptions::default());
        let mut scene = Self { engine, walker: Walker(0.0), smoother, provided: Frame::ZERO };
        scene.provide(1);
        for _ in 0..7 {
            scene.draw(1.0);
        }
        assert_eq!(scene.smoother.get(&()), Some([7.0]));
        scene
    }

    fn provide(&mut self, speed: u8) {
        let input = SlotInput::new(Status::Present, &[speed]);
        self.engine.provide(Slot::new(0), self.provided, &input).unwrap();
        self.provided += 1;
    }

    /// Runs a frame, and returns where the walker is drawn.
    fn draw(&mut self, interpolation: f32) -> f32 {
        self.engine
            .advance(&mut self.walker, |it, pass| self.smoother.observe(pass, [((), [it.0])]));
        self.show(interpolation)
    }

    fn show(&mut self, interpolation: f32) -> f32 {
        let frames = self.engine.confirmed_frame()..=self.engine.frame();
        self.smoother.update_at(frames, interpolation, millis(PERIOD_MS));
        self.smoother.get(&()).unwrap()[0]
    }
}

#[test]
fn a_correction_becomes_an_error_that_halves_in_its_half_life() {
    let mut scene = Scene::after_a_wrong_guess(Smoother::default().half_life(millis(PERIOD_MS)));
    let drawn = [(); 4].map(|()| {
        scene.provide(0);
        scene.draw(1.0)
    });
    assert_eq!(drawn, [4.0, 2.5, 1.75, 1.375]);
    assert_eq!((scene.smoother.previous(&()), scene.smoother.error(&())), (Some([1.0]), [0.375]));
}

#[test]
fn an_error_past_the_snap_distance_is_shown_at_once() {
    let mut scene = Scene::after_a_wrong_guess(Smoother::default().snap_distance(5.0));
    assert_eq!(scene.draw(1.0), 1.0);
}

#[test]
fn it_draws_between_the_last_two_frames_but_not_across_a_teleport_or_a_new_state() {
    let mut scene = Scene::after_a_wrong_guess(Smoother::default().snap_distance(5.0));
    (0..5).for_each(|_| scene.provide(0));
    scene.provide(4);
    assert_eq!(scene.draw(0.25), 2.0);
    scene.provide(100);
    assert_eq!(scene.draw(0.25), 105.0);

    scene.engine.restart_at(Frame(60));
    scene.walker.0 = 103.0;
    assert_eq!(scene.draw(0.25), 103.0);
}

#[test]
fn a_rollback_that_stops_short_fades_to_where_the_game_is() {
    // With the first, a frame runs again. With the second, frames are only undone, as for a pause.
    for (speed, until, position) in [(0, 2, 1.0), (1, 3, 3.0)] {
        let mut scene = Scene::after_a_guess(Smoother::default().half_life(millis(PERIOD_MS)));
        scene.provide(speed);
        let Scene { engine, walker, smoother, .. } = &mut scene;
        engine
            .correct_until(walker, Frame(until), |it, pass| smoother.observe(pass, [((), [it.0])]));
        assert_eq!(scene.show(1.0), (7.0 + position) / 2.0);
        assert_eq!([(); 40].map(|()| scene.show(1.0))[39], position);
    }
}
