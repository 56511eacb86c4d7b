//! Gives a renderer positions that move evenly between frames, and through corrections.

use std::collections::BTreeMap;
use std::time::Duration;

use lockstep_core::{Frame, Pass};

const DEFAULT_HALF_LIFE: Duration = Duration::from_millis(50);

/// Keeps a view of the game's last two frames: `N` numbers for each thing `K`, such as its position. It
/// draws between the two, and turns the jump of a correction into an error that fades.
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
/// smoother.update(frame_time, client.interpolation());
/// for (&id, position) in smoother.iter() {
///     draw(id, position);
/// }
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct Smoother<K, const N: usize> {
    half_life: Duration,
    snap_distance: f32,
    /// The frame that `current` is the result of.
    newest: Option<Frame>,
    previous: BTreeMap<K, [f32; N]>,
    current: BTreeMap<K, [f32; N]>,
    errors: BTreeMap<K, [f32; N]>,
    interpolation: f32,
}

impl<K, const N: usize> Default for Smoother<K, N> {
    fn default() -> Self {
        Self {
            half_life: DEFAULT_HALF_LIFE,
            snap_distance: f32::INFINITY,
            newest: None,
            previous: BTreeMap::new(),
            current: BTreeMap::new(),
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
    /// [`Client::run_frames_with`](crate::Client::run_frames_with). It reads the view only if it needs it,
    /// so a lazy iterator saves work in a deep rollback.
    pub fn observe(&mut self, pass: Pass, view: impl IntoIterator<Item = (K, [f32; N])>) {
        let view = || view.into_iter().collect();
        match self.newest {
            Some(newest) if pass.resimulated && pass.frame == newest => self.correct(view()),
            Some(newest) if pass.resimulated && pass.frame < newest => {
                if pass.frame + 1 == newest {
                    self.previous = view();
                }
            }
            Some(newest) if pass.frame == newest + 1 => {
                self.previous = std::mem::replace(&mut self.current, view());
                self.errors.retain(|key, _| self.current.contains_key(key));
                self.newest = Some(pass.frame);
            }
            // The game has a new state, from a snapshot or for a new match.
            _ => {
                self.previous.clear();
                self.errors.clear();
                (self.current, self.newest) = (view(), Some(pass.frame));
            }
        }
    }

    /// Fades the errors by the time since the last picture, and takes
    /// [`Client::interpolation`](crate::Client::interpolation). Call it once before drawing.
    pub fn update(&mut self, elapsed: Duration, interpolation: f32) {
        self.interpolation = interpolation.clamp(0.0, 1.0);
        let share = if self.half_life.is_zero() {
            0.0
        } else {
            0.5_f32.powf(elapsed.div_duration_f32(self.half_life))
        };
        self.errors.retain(|_, error| {
            *error = error.map(|it| it * share);
            error.iter().any(|it| it.is_normal())
        });
    }

    /// Where to draw `key`, if the newest frame has it.
    #[must_use]
    pub fn get(&self, key: &K) -> Option<[f32; N]> {
        self.current.get(key).map(|current| self.blend(key, current))
    }

    /// Where to draw each thing of the newest frame.
    pub fn iter(&self) -> impl Iterator<Item = (&K, [f32; N])> {
        self.current.iter().map(|(key, current)| (key, self.blend(key, current)))
    }

    /// Where `key` was a frame before the newest, as corrected.
    #[must_use]
    pub fn previous(&self, key: &K) -> Option<[f32; N]> {
        self.previous.get(key).copied()
    }

    /// What is left of the errors that rollbacks have found for `key`: where it was shown, less where it
    /// should have been.
    #[must_use]
    pub fn error(&self, key: &K) -> [f32; N] {
        self.errors.get(key).copied().unwrap_or([0.0; N])
    }

    fn correct(&mut self, corrected: BTreeMap<K, [f32; N]>) {
        for (key, right) in &corrected {
            let Some(shown) = self.current.get(key).filter(|&it| it != right) else { continue };
            let error = add(self.error(key), difference(shown, right), 1.0);
            if self.is_near(error) {
                self.errors.insert(key.clone(), error);
            } else {
                self.errors.remove(key);
            }
        }
        self.current = corrected;
    }

    fn blend(&self, key: &K, current: &[f32; N]) -> [f32; N] {
        let back = self.previous.get(key).map(|previous| difference(previous, current));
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
