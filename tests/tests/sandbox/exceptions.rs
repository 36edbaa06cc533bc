//! Which tests run on another machine, and why the others do not apply there.

use crate::backend::Backend;

/// Unless `HB_TEST_REMOTE=all`, only these run there: the main job, the promises, and what is particular to it.
const ALWAYS: &str = "main_job:: isolation:: browser::form browser::closed remote_engine::copies:: hidden_file_never silent_sandbox \
    sandbox_ends_by_itself cluster:: chart:: engines:: nothing_is_left_after \
    guest_that_will_not_end secret_files::secret_files download_whose_writer";

const ON_BOTH: &[(&str, &str)] = &[
    ("homes:: tools::", "--home and --tools are refused"),
    ("mounted_file_is_protected", "a single file is refused"),
    ("ctrl_z_stops", "such a run cannot be suspended"),
    ("control_socket_of_another_run", "no socket is copied"),
    (
        "mounts_have_the_work_folders_protections writable_work_folder_cannot_change_the_policy missing_hooks_and_configuration \
         what_the_configuration_points_to what_git_runs_later link_that_git_follows one_run_cannot_uncover",
        "the workload can change its copy of a protected path, and the change is dropped at the end",
    ),
    (
        "policy_that_the_host_replaces secret_that_the_host_replaces git_on_the_host_works_during_a_run",
        "the copy does not follow changes on the host",
    ),
    ("read_only_file_that_differs_on_another_branch", "git refuses that switch in a copy"),
    (
        "downloads_replace_and_follow_nothing",
        "it has --out in the writable folder, and replaces that with a link",
    ),
];

const ON_KUBERNETES: &[(&str, &str)] = &[
    ("systems_trust_stores", "a pod gets only the trust stores that its image has"),
    ("low_localhost_port", "in a pod, the workload cannot bind a port below 1024"),
    (
        "downloads_arrive_when_they_have_filled_the_memory",
        "in a pod, the kernel may kill the guest too",
    ),
];

fn has_any(name: &str, parts: &str) -> bool {
    parts.split_whitespace().any(|part| name.contains(part))
}

pub fn is_selected(backend: Backend, name: &str) -> bool {
    !backend.is_remote()
        || has_any(name, ALWAYS)
        || std::env::var("HB_TEST_REMOTE").is_ok_and(|which| which == "all")
}

/// Why the test does not apply.
pub fn exception(backend: Backend, name: &str) -> Option<&'static str> {
    let lists = [(backend.is_remote(), ON_BOTH), (backend.is_kubernetes(), ON_KUBERNETES)];
    let mut all = lists.into_iter().filter(|(applies, _)| *applies).flat_map(|(_, list)| list);
    all.find(|(parts, _)| has_any(name, parts)).map(|(_, why)| *why)
}
