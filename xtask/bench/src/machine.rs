//! Cores and CPU clocks.

use std::time::Duration;

use anyhow::{Context, Result};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::time::ClockId;
use nix::unistd::Pid;

const THIS_THREAD: Pid = Pid::from_raw(0);

/// Gives one core to the thread that `spawn` starts, and another to `generate`.
pub fn on_two_cores<S, T>(
    spawn: impl FnOnce() -> Result<S>,
    generate: impl FnOnce(S) -> Result<T>,
) -> Result<T> {
    let allowed = sched_getaffinity(THIS_THREAD)?;
    let mut cores = (0..CpuSet::count()).filter(|&core| allowed.is_set(core) == Ok(true));
    let mut move_to_next_core = || {
        let mut set = CpuSet::new();
        set.set(cores.next().context("this part needs two cores")?)?;
        anyhow::Ok(sched_setaffinity(THIS_THREAD, &set)?)
    };
    move_to_next_core()?;
    let server = spawn()?;
    move_to_next_core()?;
    let result = generate(server);
    sched_setaffinity(THIS_THREAD, &allowed)?;
    result
}

/// The CPU time, in the kernel too, that this thread has used.
pub fn thread_cpu() -> Result<Duration> {
    Ok(ClockId::CLOCK_THREAD_CPUTIME_ID.now()?.into())
}

/// The same of this thread, and of all the others.
pub fn cpu_times() -> Result<(Duration, Duration)> {
    let own = thread_cpu()?;
    Ok((own, Duration::from(ClockId::CLOCK_PROCESS_CPUTIME_ID.now()?) - own))
}
