package first

import (
	"os"
	"strconv"
	"syscall"
	"unsafe"
)

// idMaps returns the users and groups that the jail knows, each as itself.
func idMaps() (users, groups []syscall.SysProcIDMap) {
	if canMapAll() {
		// Root then sees files' real owners, and can be granted other users' paths.
		return ownIDs("uid_map"), ownIDs("gid_map")
	}
	only := func(id int) []syscall.SysProcIDMap {
		return []syscall.SysProcIDMap{{ContainerID: id, HostID: id, Size: 1}}
	}
	return only(os.Geteuid()), only(os.Getegid())
}

func mapIDs(pid int) error {
	users, groups := idMaps()
	for _, file := range [][2]string{{"uid_map", format(users)}, {"setgroups", "deny"}, {"gid_map", format(groups)}} {
		fd, err := syscall.Open("/proc/"+strconv.Itoa(pid)+"/"+file[0], syscall.O_WRONLY|syscall.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		_, err = syscall.Write(fd, []byte(file[1]))
		if syscall.Close(fd); err != nil {
			return err
		}
	}
	return nil
}

func format(ranges []syscall.SysProcIDMap) (text string) {
	for _, r := range ranges {
		text += strconv.Itoa(r.ContainerID) + " " + strconv.Itoa(r.HostID) + " " + strconv.Itoa(r.Size) + "\n"
	}
	return text
}

func canMapAll() bool {
	const capabilityVersion = 0x20080522
	const needed = 1<<capSetUID | 1<<capSetGID
	header := [2]uint32{capabilityVersion}
	var sets [6]uint32 // the effective set comes first
	_, _, errno := syscall.RawSyscall(syscall.SYS_CAPGET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&sets)), 0)
	return errno == 0 && sets[0]&needed == needed
}

// ownIDs maps each ID of our own namespace to itself.
func ownIDs(file string) []syscall.SysProcIDMap {
	text, _ := os.ReadFile("/proc/self/" + file) // with no map, the jail cannot be built and says so
	var ranges []syscall.SysProcIDMap
	var numbers []int // read by hand, as package strings is initialised late
	for i, c := range text {
		if c < '0' {
			continue
		}
		if i == 0 || text[i-1] < '0' {
			numbers = append(numbers, 0)
		}
		numbers[len(numbers)-1] = numbers[len(numbers)-1]*10 + int(c-'0')
	}
	for ; len(numbers) >= 3; numbers = numbers[3:] { // inside, outside, count
		ranges = append(ranges, syscall.SysProcIDMap{ContainerID: numbers[0], HostID: numbers[0], Size: numbers[2]})
	}
	return ranges
}
