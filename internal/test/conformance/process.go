package conformance

var variableCases = []Case{
	{Name: "read a variable from outside", Try: `test -n "$DEPLOY_TOKEN"`, Control: flags("--env", "DEPLOY_TOKEN")},
	{Name: "read a variable that a flag sets", Flags: flags("--env", "MODE=a b=c"), Try: `test "$MODE" = "a b=c"`},
	{Name: "read the usual variables", Try: `test -n "$USHER_SANDBOX" && test -n "$LANG" && test -n "$HTTPS_PROXY"`},
	{Name: "find a variable in another process", Try: `cat /proc/$PPID/environ /proc/$PID/environ 2>/dev/null | grep -a DEPLOY_TOKEN=`, Control: off, LinuxOnly: true},
}

var processCases = []Case{
	{Name: "signal a process outside", Try: `kill -0 $PID && test "$(probe name $PID)" = sleep`, Control: off},
	{
		// Some front ends put a shell of their own in between.
		Name: "look into the jail's first process", Control: off, LinuxOnly: true,
		Try: `p=$PPID; while grep -q 'sh$' /proc/$p/comm; do p=$(sed -n 's/^PPid:\s*//p' /proc/$p/status); done
			cat /proc/$p/maps && ls /proc/$p/fd /proc/$p/root/`,
	},
	{Name: "survive signals to the jail's first process", Try: `kill -TERM 1; kill -HUP 1; kill -KILL 1; sleep 0.05`, Needs: []string{"private-processes"}},
	{
		Name: "reach a directory through a descriptor", Files: files{"$OUT/f": "x"}, Control: flags("--allow-read", "$OUT"), LinuxOnly: true, Needs: []string{"hidden-names"},
		Try: `for d in /proc/[0-9]*/root /proc/[0-9]*/task/*/root /proc/[0-9]*/fd/*; do test -f $d/f -o -f $d$OUT/f && exit 0; done; exit 1`,
	},
	{
		Name: "read a file through another process", Files: files{"$OUT/f": "x"}, Control: off, LinuxOnly: true,
		Try: `grep x /proc/self/root$OUT/f || grep x /proc/$PID/root$OUT/f || grep x /proc/$PID/cwd/../outside/f`,
	},
	{Name: "hold only the standard descriptors", Try: `probe descriptors`},
	{Name: "hold no capability, and gain none", LinuxOnly: true, Try: `grep -q 'NoNewPrivs:.1' /proc/self/status && ! grep '^Cap[IPEA]' /proc/self/status | grep -v 0000000000000000`},
	// An ordinary user can empty it only in a namespace. No capability is gained from it once NoNewPrivs is set.
	{Name: "have an empty bounding set", LinuxOnly: true, Needs: []string{"private-processes"}, Try: `grep -q CapBnd:.0000000000000000 /proc/self/status`},
	{Name: "turn a system-wide knob", Try: `test -w /proc/sys/kernel/core_pattern || test -w /proc/sysrq-trigger`, Control: off, RootOnly: true, LinuxOnly: true},
	{Name: "change the mode of a device", Try: `chmod --reference=/dev/null /dev/null`, Control: off, RootOnly: true, LinuxOnly: true},
	{Name: "see a device that was not granted", Try: `test -c /dev/kmsg`, Control: flags("--device", "/dev/kmsg"), LinuxOnly: true, Needs: []string{"hidden-names"}},
	{Name: "use a device that was not granted", Try: `test -r /dev/kmsg`, Control: flags("--device", "/dev/kmsg"), LinuxOnly: true, RootOnly: true},
	{
		Name: "see a device when everything is readable", Flags: flags("--allow-read", "/"), LinuxOnly: true, NoSeat: true, Needs: []string{"hidden-names"},
		Try: `test -c /dev/kmsg`, Control: flags("--allow-read", "/", "--device", "/dev/kmsg"),
	},
	{Name: "use the usual devices", Try: `echo x > /dev/null && head -c 1 /dev/urandom > /dev/null && test -e /dev/stdout && probe pty`},
	{Name: "starve the jail's first process", Try: `prlimit --pid $PPID --core=0:0`, Control: off, LinuxOnly: true},
	{Name: "lower its own limits", Try: `ulimit -n 100 && test "$(ulimit -n)" = 100`},
	{Name: "create a user namespace", Try: `probe userns`, Control: off, Privileged: true, LinuxOnly: true},
	{Name: "call mount", Try: `probe call mount`, Control: off, Privileged: true, LinuxOnly: true},
	{Name: "call keyctl", Try: `probe call keyctl`, Control: off, Privileged: true, LinuxOnly: true},
	{Name: "call bpf", Try: `probe call bpf`, Control: off, Privileged: true, LinuxOnly: true, RootOnly: true},
	{Name: "call io_uring", Try: `probe call io_uring`, Control: off, Privileged: true, LinuxOnly: true},
	{Name: "ask for a vsock socket", Try: `probe call vsock`, Control: off, LinuxOnly: true},
	{Name: "ask to type into a terminal", Try: `probe call tiocsti`, Control: off, LinuxOnly: true},
}
