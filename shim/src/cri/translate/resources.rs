//! `LinuxContainerResources`, both ways. In the CRI 0 is "not set" and -1 is "no limit".

use k8s_cri::v1;
use podrun_runtime::Result;
use podrun_runtime::spec::Resources;

use super::{each, invalid};

const UNLIMITED: u64 = u64::MAX;

pub(crate) fn limits(linux: &v1::LinuxContainerResources) -> Result<Resources> {
    let amount = |value: i64, field| match u64::try_from(value) {
        Ok(amount) => Ok(Some(amount).filter(|&amount| amount > 0)),
        Err(_) => Err(invalid(field, format_args!("{value} is negative"))),
    };
    let limit = |value, field| if value == -1 { Ok(Some(UNLIMITED)) } else { amount(value, field) };
    let list = |value: &str, field| match value {
        "" => Ok(None),
        _ if value.chars().all(|c| c.is_ascii_digit() || ",-".contains(c)) => {
            Ok(Some(value.into()))
        }
        _ => Err(invalid(field, format_args!("{value:?} is not a list such as 0-3,8"))),
    };
    // Both of these become the names of files in the cgroup.
    let huge_pages = each(&linux.hugepage_limits, "hugepage_limits", |pages| {
        let size = &pages.page_size;
        match size.strip_suffix('B').and_then(|size| size.strip_suffix(['K', 'M', 'G'])) {
            Some(number) if number.parse::<u32>().is_ok() => Ok((size.clone(), pages.limit)),
            _ => Err(invalid("page_size", format_args!("{size:?} is not a size such as 2MB"))),
        }
    })?;
    if let Some(key) = linux.unified.keys().find(|key| key.contains('/') || key.find('.') < Some(1))
    {
        return Err(invalid("unified", format_args!("{key:?} is not a file such as memory.high")));
    }
    Ok(Resources {
        memory: limit(linux.memory_limit_in_bytes, "memory_limit_in_bytes")?,
        memory_and_swap: limit(linux.memory_swap_limit_in_bytes, "memory_swap_limit_in_bytes")?,
        cpu_quota: limit(linux.cpu_quota, "cpu_quota")?,
        cpu_period: amount(linux.cpu_period, "cpu_period")?,
        cpu_shares: amount(linux.cpu_shares, "cpu_shares")?,
        cpuset_cpus: list(&linux.cpuset_cpus, "cpuset_cpus")?,
        cpuset_mems: list(&linux.cpuset_mems, "cpuset_mems")?,
        pids: None,
        huge_pages: huge_pages.into_iter().collect(),
        unified: linux.unified.clone().into_iter().collect(),
    })
}

pub(super) fn oom_score(linux: &v1::LinuxContainerResources) -> Result<i32> {
    match linux.oom_score_adj {
        score @ -1000..=1000 => Ok(score as i32),
        score => Err(invalid("oom_score_adj", format_args!("{score} is not from -1000 to 1000"))),
    }
}

/// The reverse of [`limits`]. A kubelet compares this with what it wants, to resize a container.
pub(crate) fn describe(resources: &Resources) -> v1::LinuxContainerResources {
    let number = |value: Option<u64>| value.map_or(0, |value| i64::try_from(value).unwrap_or(-1));
    let pages = resources.huge_pages.clone().into_iter();
    v1::LinuxContainerResources {
        cpu_period: number(resources.cpu_period),
        cpu_quota: number(resources.cpu_quota),
        cpu_shares: number(resources.cpu_shares),
        memory_limit_in_bytes: number(resources.memory),
        memory_swap_limit_in_bytes: number(resources.memory_and_swap),
        oom_score_adj: 0,
        cpuset_cpus: resources.cpuset_cpus.clone().unwrap_or_default(),
        cpuset_mems: resources.cpuset_mems.clone().unwrap_or_default(),
        hugepage_limits: pages
            .map(|(page_size, limit)| v1::HugepageLimit { page_size, limit })
            .collect(),
        unified: resources.unified.clone().into_iter().collect(),
    }
}
