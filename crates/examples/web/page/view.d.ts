// What `Session.tick` returns. `src/view.rs` has the same types.

export type Slot = number;

export interface Cell {
  x: number;
  y: number;
}

export interface Member {
  slot: Slot;
  name: string;
  isOwn: boolean;
  isHost: boolean;
  isReady: boolean;
  isConnected: boolean;
  score: number;
}

export interface Figure {
  slot: Slot;
  cell: Cell;
  isStunned: boolean;
  isAway: boolean;
  bombRadius: number;
}

export interface Bomb {
  owner: Slot;
  cell: Cell;
  radius: number;
  burntPercent: number;
}

export interface Field {
  paint: (Slot | null)[];
  figures: Figure[];
  bombs: Bomb[];
  star: Cell;
}

export type Effect = { Burst: { owner: Slot; cell: Cell; radius: number } } | { StarTaken: Cell };

export type Line = { kind: "chat"; from: Slot | null; text: string } | { kind: "notice"; text: string };

export interface View {
  phase:
    | "connecting"
    | "lobby"
    | "catching-up"
    | "running"
    | "reconnecting"
    | "paused"
    | "over"
    | "leaving"
    | "ended";
  error: { isRefusal: boolean; text: string } | null;
  carrier: "webtransport" | "websocket" | null;
  roundTripMs: number | null;
  rollbackFrames: number;
  inputDelayFrames: number;
  isSpectator: boolean;
  isStarting: boolean;
  slots: number;
  countdownSeconds: number | null;
  secondsLeft: number | null;
  pausedBy: Slot | null;
  winner: Slot | null;
  members: Member[];
  field: Field | null;
  effects: Effect[];
  lines: Line[];
}
