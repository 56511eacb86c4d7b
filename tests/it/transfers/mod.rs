//! Members get what they lack in bounded time, whoever else is waiting, and spectators no more than
//! the broadcast delay allows.

mod broadcast;
mod catching_up;
mod queue;
mod resyncs;
