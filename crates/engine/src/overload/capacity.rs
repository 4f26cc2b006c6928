//! What the system allows this process, and how that is divided.

use std::sync::LazyLock;

use duta_net::descriptor_limit;
use rustix::process::{Resource, getrlimit};
use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

use super::{FairQueue, QueueLoad, Share};
use crate::Owner;

/// The memory that is allowed for each connection. One that is busy takes about a quarter of this.
const CONNECTION_BYTES: usize = 128 << 10;

/// Who opens connections or pipes to the outside.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum DescriptorUser {
    /// The source whose bulkhead has this number.
    Source(u64),
    /// The deliveries to one caller's webhooks.
    Webhooks(Owner),
}

/// The least of the machine's memory, the control group's limit and the process's own limits.
pub(super) fn memory_limit() -> usize {
    static LIMIT: LazyLock<u64> = LazyLock::new(|| {
        let own = [Resource::As, Resource::Data].map(|resource| getrlimit(resource).current);
        own.into_iter().chain([system_memory()]).flatten().min().unwrap_or(u64::MAX)
    });
    usize::try_from(*LIMIT).unwrap_or(usize::MAX)
}

/// The memory of the process's control group, or else of the machine.
fn system_memory() -> Option<u64> {
    let (mut system, id) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let nothing = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, nothing);
    let of_group = system.process(id).and_then(|process| process.cgroup_limits());
    Some(of_group.map_or(system.total_memory(), |it| it.total_memory)).filter(|bytes| *bytes > 0)
}

/// The descriptors for sources and webhooks: half of a small limit, and a quarter of a large one.
fn outbound_share(limit: usize) -> usize {
    (limit / 4).max(4096).min(limit / 2)
}

/// The descriptors for the store, the admin listener and whatever else the process opens.
fn own_share(limit: usize) -> usize {
    (limit / 8).min(1024)
}

/// The descriptors that sources and webhooks share. Like their limit, they are the process's.
pub(crate) fn descriptors() -> &'static FairQueue<DescriptorUser> {
    static QUEUE: LazyLock<FairQueue<DescriptorUser>> =
        LazyLock::new(|| FairQueue::new(outbound_share(descriptor_limit()), Share::Half));
    &QUEUE
}

/// How many of their descriptors sources and webhooks use.
pub fn descriptor_load() -> QueueLoad {
    descriptors().load()
}

/// The default of `limits.max_connections`.
pub fn default_max_connections() -> usize {
    let limit = descriptor_limit();
    (limit - outbound_share(limit) - own_share(limit)).min(memory_limit() / CONNECTION_BYTES)
}

/// The most connections to the admin listener.
pub fn admin_connections() -> usize {
    own_share(descriptor_limit()) / 4
}
