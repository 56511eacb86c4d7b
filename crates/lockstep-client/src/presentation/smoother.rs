//! Gives a renderer positions that move evenly between frames, and through corrections.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use lockstep_core::{Frame, Pass};
use lockstep_proto::Game;

use crate::Client;

const DEFAULT_HALF_LIFE: Duration = Duration::from_millis(50);
/// No client predicts so far.
const MAX_VIEWS: usize = 300;

/// Keeps a view of the game's latest frames: `N` numbers for each thing `K`, such as its position. It
/// draws between the last two, and turns the jump of a correction into an error that fades.
///
/// Give a rotation as its cosine and sine, or as a quaternion, since an angle jumps at a full turn.
///
/// ```no_run
/// # use lockstep_client::{Client, Error, Game, Smoother};
/// # fn play<G: Game>(mut client: Client<G>, mut game: G, pad: G::Input, frame_time: std::time::Duration,
/// #     positions: fn(&G) -> Vec<(u32, [f32; 2])>, draw: fn(u32, [f32; 2])) -> Result<(), Error> {
/// let mut smoother = Smoother::default();
/// // Once for each picture:
/// client.run_frames_with(&mut game, &[pad], |game, pass| smoother.observe(pass, positions(game)))?;
/// smoother.update(&client, frame_time);
/// for (&id, position) in smoother.iter() {
///     draw(id, position);
/// }
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct Smoother<K, const N: usize> {
    half_life: Duration,
    snap_distance: f32,
    /// The views that a rollback may still return to, oldest first, each with the frame that its state is at.
    views: VecDeque<(Frame, View<K, N>)>,
    /// The newest view of the last picture.
    shown: Option<(Frame, View<K, N>)>,
    errors: BTreeMap<K, [f32; N]>,
    interpolation: f32,
}

type View<K, const N: usize> = Arc<BTreeMap<K, [f32; N]>>;

impl<K, const N: usize> Default for Smoother<K, N> {
    fn default() -> Self {
        Self {
            half_life: DEFAULT_HALF_LIFE,
            snap_distance: f32::INFINITY,
            views: VecDeque::new(),
            shown: None,
            errors: BTreeMap::new(),
            interpolation: 1.0,
        }
    }
}

impl<K: Ord + Clone, const N: usize> Smoother<K, N> {
    /// The time in which half of an error fades. Default 50 ms.
    #[must_use]
    pub fn half_life(mut self, half_life: Duration) -> Self {
        self.half_life = half_life;
        self
    }

    /// A move or an error that is longer than this is shown at once, as a teleport. Default: none is.
    #[must_use]
    pub fn snap_distance(mut self, distance: f32) -> Self {
        self.snap_distance = distance;
        self
    }

    /// Takes the `view` of the game after a frame. Call it for every frame, from the callback of
    /// [`Client::run_frames_with`].
    pub fn observe(&mut self, pass: Pass, view: impl IntoIterator<Item = (K, [f32; N])>) {
        let is_next = self.views.back().is_some_and(|(newest, _)| *newest == pass.frame);
        if !pass.resimulated && !is_next {
            // The game has a new state, from a snapshot or for a new match.
            self.views.clear();
            self.errors.clear();
            self.shown = None;
        }
        self.undo_after(pass.frame);
        if self.views.len() == MAX_VIEWS {
            self.views.pop_front();
        }
        self.views.push_back((pass.frame + 1, Arc::new(view.into_iter().collect())));
    }

    /// Finds what the client's rollbacks have changed, and fades the errors by the time since the last
    /// picture. Call it once before drawing.
    pub fn update<G: Game>(&mut self, client: &Client<G>, elapsed: Duration) {
        self.update_at(client.confirmed_frame()..=client.frame(), client.interpolation(), elapsed);
    }

    /// [`Smoother::update`] for a game that is at the end of `frames`, and has confirmed their start.
    #[doc(hidden)]
    pub fn update_at(
        &mut self,
        frames: RangeInclusive<Frame>,
        interpolation: f32,
        elapsed: Duration,
    ) {
        self.undo_after(*frames.end());
        self.find_errors();
        self.shown = self.views.back().cloned();
        while self.views.pop_front_if(|(frame, _)| *frame + 1 < *frames.start()).is_some() {}

        self.interpolation = interpolation.clamp(0.0, 1.0);
        let share = if self.half_life.is_zero() {
            0.0
        } else {
            0.5_f32.powf(elapsed.div_duration_f32(self.half_life))
        };
        let current = self.shown.as_ref().map(|(_, view)| view);
        self.errors.retain(|key, error| {
            *error = error.map(|it| it * share);
            error.iter().any(|it| it.is_normal()) && current.is_some_and(|it| it.contains_key(key))
        });
    }

    /// Where to draw `key`, if the newest frame has it.
    #[must_use]
    pub fn get(&self, key: &K) -> Option<[f32; N]> {
        self.views.back()?.1.get(key).map(|current| self.blend(key, current))
    }

    /// Where to draw each thing of the newest frame.
    pub fn iter(&self) -> impl Iterator<Item = (&K, [f32; N])> {
        let things = self.views.back().into_iter().flat_map(|(_, view)| view.iter());
        things.map(|(key, current)| (key, self.blend(key, current)))
    }

    /// Where `key` was a frame before the newest, as corrected.
    #[must_use]
    pub fn previous(&self, key: &K) -> Option<[f32; N]> {
        self.views.iter().nth_back(1)?.1.get(key).copied()
    }

    /// What is left of the errors that rollbacks have found for `key`: where it was shown, less where it
    /// should have been.
    #[must_use]
    pub fn error(&self, key: &K) -> [f32; N] {
        self.errors.get(key).copied().unwrap_or([0.0; N])
    }

    fn undo_after(&mut self, frame: Frame) {
        while self.views.pop_back_if(|(at, _)| *at > frame).is_some() {}
    }

    /// Compares the last picture with the same frame as it is now, or with the newest if the game has
    /// stopped short of it.
    fn find_errors(&mut self) {
        let Some((frame, shown)) = self.shown.take() else { return };
        let right = self.views.iter().rfind(|(at, _)| *at <= frame).map(|(_, view)| view.clone());
        let Some(right) = right.filter(|it| !Arc::ptr_eq(it, &shown)) else { return };
        for (key, right) in right.iter() {
            let Some(shown) = shown.get(key).filter(|&it| it != right) else { continue };
            let error = add(self.error(key), difference(shown, right), 1.0);
            if self.is_near(error) {
                self.errors.insert(key.clone(), error);
            } else {
                self.errors.remove(key);
            }
        }
    }

    fn blend(&self, key: &K, current: &[f32; N]) -> [f32; N] {
        let back = self.previous(key).map(|previous| difference(&previous, current));
        let back = back.filter(|&it| self.is_near(it)).unwrap_or([0.0; N]);
        add(add(*current, back, 1.0 - self.interpolation), self.error(key), 1.0)
    }

    fn is_near(&self, offset: [f32; N]) -> bool {
        let length = offset.iter().map(|it| it * it).sum::<f32>().sqrt();
        length.is_finite() && length <= self.snap_distance
    }
}

fn difference<const N: usize>(left: &[f32; N], right: &[f32; N]) -> [f32; N] {
    add(*left, *right, -1.0)
}

/// `base + offset × factor`.
fn add<const N: usize>(base: [f32; N], offset: [f32; N], factor: f32) -> [f32; N] {
    std::array::from_fn(|index| base[index] + offset[index] * factor)
}
