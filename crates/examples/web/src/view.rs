//! What the page is given for each picture. `page/view.d.ts` has the same types.

use lockstep_client::{Carrier, Client, Error, Event, Phase, Slot};
use lockstep_demo::{Arena, Cell, Effect, Round, printable};
use serde::Serialize;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct View {
    phase: &'static str,
    error: Option<Failure>,
    carrier: Option<&'static str>,
    round_trip_ms: Option<f32>,
    /// The frames that this tick has run again.
    rollback_frames: u32,
    input_delay_frames: u32,
    is_spectator: bool,
    /// The host has said to start.
    is_starting: bool,
    slots: usize,
    countdown_seconds: Option<f32>,
    seconds_left: Option<f32>,
    paused_by: Option<Slot>,
    winner: Option<Slot>,
    members: Vec<Member>,
    field: Option<Field>,
    effects: Vec<Effect>,
    lines: Vec<Line>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Failure {
    is_refusal: bool,
    text: String,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Member {
    slot: Slot,
    name: String,
    is_own: bool,
    is_host: bool,
    is_ready: bool,
    is_connected: bool,
    score: usize,
}

#[derive(Debug, Serialize)]
struct Field {
    /// Row after row.
    paint: Vec<Option<Slot>>,
    figures: Vec<Figure>,
    bombs: Vec<Bomb>,
    star: Cell,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Figure {
    slot: Slot,
    cell: Cell,
    is_stunned: bool,
    is_away: bool,
    bomb_radius: u8,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Bomb {
    owner: Slot,
    cell: Cell,
    radius: u8,
    burnt_percent: u32,
}

/// A line for the chat.
#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
enum Line {
    Chat { from: Option<Slot>, text: String },
    Notice { text: String },
}

impl View {
    /// Takes the client's events and effects. `resimulated` is its count from before this tick.
    pub(crate) fn take(
        client: &mut Client<Round>,
        game: &Round,
        resimulated: u64,
        error: Option<&Error>,
    ) -> Self {
        let (monitor, arena) = (client.monitor(), game.arena());
        let has_field =
            (client.is_running() || monitor.phase == Phase::Over) && !arena.players().is_empty();
        let seconds = |frames| Some(monitor.rate?.duration_of(frames).as_secs_f32());
        Self {
            phase: name_of(monitor.phase),
            error: error
                .map(|error| Failure { is_refusal: is_refusal(error), text: error.to_string() }),
            carrier: monitor.network.carrier.map(Carrier::name),
            round_trip_ms: monitor.network.round_trip.map(|it| it.as_secs_f32() * 1000.0),
            rollback_frames: monitor.engine.resimulated_frames.saturating_sub(resimulated) as u32,
            input_delay_frames: monitor.input_delay_frames,
            is_spectator: client.is_spectating(),
            is_starting: client.roster().is_some_and(|roster| roster.is_starting),
            slots: client.match_info().map_or(0, |info| info.rules.players()),
            countdown_seconds: client.countdown().map(|it| it.as_secs_f32()),
            seconds_left: game.frames_left().filter(|_| has_field).and_then(seconds),
            paused_by: client.paused().map(|pause| pause.by),
            winner: client.outcome().and_then(Round::winner),
            members: members(client, has_field.then_some(arena)),
            field: has_field.then(|| Field::of(arena)),
            effects: client.effects().filter(|it| it.is_new).map(|it| it.effect).collect(),
            lines: client.events().filter_map(Line::of).collect(),
        }
    }
}

fn name_of(phase: Phase) -> &'static str {
    match phase {
        Phase::Connecting => "connecting",
        Phase::Lobby => "lobby",
        Phase::CatchingUp => "catching-up",
        Phase::Reconnecting => "reconnecting",
        Phase::Paused => "paused",
        Phase::Over => "over",
        Phase::Leaving => "leaving",
        Phase::Ended => "ended",
        _ => "running",
    }
}

fn is_refusal(error: &Error) -> bool {
    match error {
        Error::Refused(_) => true,
        Error::Io(error) => error.kind() == std::io::ErrorKind::PermissionDenied,
        _ => false,
    }
}

fn members(client: &Client<Round>, arena: Option<&Arena>) -> Vec<Member> {
    let Some(roster) = client.roster() else { return Vec::new() };
    let member = |player: &lockstep_client::Player| Member {
        slot: player.slot,
        name: printable(&player.data),
        is_own: player.is_local,
        is_host: roster.host == Some(player.slot),
        is_ready: player.is_ready,
        is_connected: player.is_connected,
        score: arena.map_or(0, |arena| arena.score(player.slot)),
    };
    roster.players.iter().map(member).collect()
}

impl Field {
    fn of(arena: &Arena) -> Self {
        let figures = Slot::all(arena.players().len()).zip(arena.players());
        let figures = figures.filter(|(_, it)| !it.is_gone).map(|(slot, player)| Figure {
            slot,
            cell: player.cell,
            is_stunned: player.stun_frames > 0,
            is_away: player.is_away,
            bomb_radius: player.bomb_radius(),
        });
        let bombs = arena.bombs().iter().filter(|it| !it.has_burst()).map(|bomb| Bomb {
            owner: bomb.owner,
            cell: bomb.cell,
            radius: bomb.radius(),
            burnt_percent: bomb.burnt_percent(),
        });
        Self {
            paint: Cell::all().map(|cell| arena.paint(cell)).collect(),
            figures: figures.collect(),
            bombs: bombs.collect(),
            star: arena.star(),
        }
    }
}

impl Line {
    fn of(event: Event) -> Option<Self> {
        let text = match event {
            Event::Message { from, bytes, .. } => {
                return Some(Self::Chat { from, text: printable(bytes) });
            }
            Event::PlayerJoined { data, .. } => format!("{} has dropped in.", printable(data)),
            Event::Denied { denial, .. } => denial.to_string(),
            Event::Reconnected => "Connected again.".into(),
            _ => return None,
        };
        Some(Self::Notice { text })
    }
}
