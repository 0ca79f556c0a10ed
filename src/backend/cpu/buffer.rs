//! The memory of all CPU arrays, which a rank can share with the others of its node.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::os::fd::{AsRawFd, FromRawFd};

use anyhow::{Context, Result};
use bytemuck::Pod;
use memmap2::{Advice, MmapMut, MmapRaw};

const HUGE_PAGE: usize = 2 << 20;

/// Where another process finds a buffer: a process, its descriptor, and the number in its name.
/// All zeros if it is not shared.
pub type Address = [u64; 3];

/// A zeroed array on huge pages, which strided passes need to stay within the TLB. It never moves,
/// so tables may point into it.
pub struct Buffer<T> {
    map: MmapRaw,
    len: usize,
    /// The memory file of a buffer that is ours to share, and the number in its name.
    shared: Option<(File, u64)>,
    owns: PhantomData<T>,
}

impl<T: Pod> Buffer<T> {
    pub fn zeros(len: usize) -> Result<Self> {
        let bytes = Self::bytes(len)?;
        let map = MmapMut::map_anon(bytes)
            .with_context(|| format!("cannot allocate {bytes} bytes: use more nodes"))?;
        Ok(Self::of(map.into(), len, None))
    }

    /// Zeros that other processes can [`attach`](Self::attach) to, if the system allows it.
    pub fn shareable(len: usize) -> Result<Self> {
        let (bytes, number) = (Self::bytes(len)?, RandomState::new().hash_one(()) | 1);
        let name = format!("proudman-{number}\0");
        // SAFETY: the name ends in a zero, and a descriptor that the call returns is ours alone.
        let file = unsafe {
            let descriptor = libc::memfd_create(name.as_ptr().cast(), libc::MFD_CLOEXEC);
            (descriptor >= 0).then(|| File::from_raw_fd(descriptor))
        };
        let sized = file.filter(|file| file.set_len(bytes as u64).is_ok());
        match sized.and_then(|file| Some((MmapRaw::map_raw(&file).ok()?, file))) {
            Some((map, file)) => Ok(Self::of(map, len, Some((file, number))).collapsed()),
            None => Self::zeros(len),
        }
    }

    pub fn address(&self) -> Address {
        let Some((file, number)) = &self.shared else { return [0; 3] };
        [std::process::id().into(), file.as_raw_fd() as u64, *number]
    }

    /// Another rank's buffer of `len` elements, if that rank is on this node. The memory outlives
    /// its owner for as long as it is attached.
    pub fn attach([process, descriptor, number]: Address, len: usize) -> Option<Self> {
        let path = format!("/proc/{process}/fd/{descriptor}");
        let name = fs::read_link(&path).ok()?;
        name.to_str()?.strip_prefix(&format!("/memfd:proudman-{number} "))?;
        let map =
            MmapRaw::map_raw(&File::options().read(true).write(true).open(path).ok()?).ok()?;
        (map.len() == Self::bytes(len).ok()?).then(|| Self::of(map, len, None))
    }

    fn bytes(len: usize) -> Result<usize> {
        let bytes = len.checked_mul(size_of::<T>()).context("an array is too large to address")?;
        Ok(if bytes > HUGE_PAGE / 8 { bytes.next_multiple_of(HUGE_PAGE) } else { bytes.max(1) })
    }

    fn of(map: MmapRaw, len: usize, shared: Option<(File, u64)>) -> Self {
        // Only advice: the array works without it.
        map.advise(Advice::HugePage).ok();
        Self { map, len, shared, owns: PhantomData }
    }

    /// Asks for huge pages in the one way that shared memory usually gets them, from Linux 6.1.
    fn collapsed(self) -> Self {
        const MADV_COLLAPSE: libc::c_int = 25;
        // SAFETY: the offsets are within the mapping, which nobody else has yet.
        unsafe {
            // A stretch without any page is left as it is.
            let stretches = (0..self.map.len()).step_by(HUGE_PAGE);
            stretches.for_each(|offset| self.map.as_mut_ptr().add(offset).write_volatile(0));
            libc::madvise(self.map.as_mut_ptr().cast(), self.map.len(), MADV_COLLAPSE);
        }
        self
    }

    /// The address of element `index`, for a table.
    #[inline(always)]
    pub fn at(&self, index: usize) -> *mut T {
        self.map.as_mut_ptr().cast::<T>().wrapping_add(index)
    }

    /// `len` elements from `first`, for a message.
    pub fn span(&self, first: usize, len: usize) -> *mut [T] {
        assert!(len == 0 || first + len <= self.len);
        std::ptr::slice_from_raw_parts_mut(self.at(first), len)
    }
}

impl<T: Pod> Deref for Buffer<T> {
    type Target = [T];
    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the mapping is page-aligned, and holds `len` initialised elements. A shared buffer
        // is reached only through `at` and `span`.
        unsafe { std::slice::from_raw_parts(self.at(0), self.len) }
    }
}

impl<T: Pod> DerefMut for Buffer<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`.
        unsafe { std::slice::from_raw_parts_mut(self.at(0), self.len) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_buffer_that_was_offered_is_attached() {
        let owner = Buffer::<u64>::shareable(1000).unwrap();
        let [process, descriptor, number] = owner.address();
        assert!(Buffer::<u64>::attach([process, descriptor, number ^ 2], 1000).is_none());
        assert!(Buffer::<u64>::attach(owner.address(), 1001).is_none());
        assert!(Buffer::<u64>::attach([0; 3], 1000).is_none());
        let attached = Buffer::<u64>::attach(owner.address(), 1000).unwrap();
        // SAFETY: the element is within the buffer.
        unsafe { *owner.at(999) = 7 };
        drop(owner);
        assert_eq!(attached[999], 7);
    }
}
