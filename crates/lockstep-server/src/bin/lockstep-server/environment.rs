//! Tells the variables that an operator has set from those that a platform leaves in the environment.

use clap::Command;

/// Has every flag pass over its variable if that is empty, as a template leaves one that is not filled in.
pub(crate) fn ignore_empty(command: Command) -> Command {
    command
        .mut_args(|flag| match flag.get_env().and_then(std::env::var_os) {
            Some(value) if value.is_empty() => flag.env(None),
            _ => flag,
        })
        .mut_subcommands(ignore_empty)
}

/// Whether Kubernetes gives a pod a variable of this name for a service. For `lockstep-session` those are
/// `LOCKSTEP_SESSION_SERVICE_HOST`, `LOCKSTEP_SESSION_PORT_7777_UDP_ADDR` and the like. No setting's name
/// has the word `PORT`.
pub(crate) fn is_service_link(name: &str) -> bool {
    name.ends_with("_SERVICE_HOST") || name.split('_').any(|word| word == "PORT")
}
