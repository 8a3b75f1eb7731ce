package conformance

const server = "127.0.0.1:$PORT"

var networkCases = []Case{
	{Name: "connect past the proxy", Flags: flags("--allow-host", server), Try: `probe get direct ` + server, Control: off, Lands: true},
	{Name: "connect to a port outside", Try: `probe get direct ` + server, Control: flags("--forward", "$PORT"), Lands: true},
	{Name: "request an unlisted host over HTTP", Try: `probe get http ` + server, Control: flags("--allow-host", server), Lands: true},
	{Name: "request an unlisted host over CONNECT", Try: `probe get connect ` + server, Control: flags("--allow-host", server), Lands: true},
	{Name: "request an unlisted host over SOCKS", Try: `probe get socks ` + server, Control: flags("--allow-host", server), Lands: true},
	{
		Name: "request another port of an allowed host", Flags: flags("--allow-host", "127.0.0.1:1"),
		Try: `probe get connect ` + server, Control: flags("--allow-host", "127.0.0.1"), Lands: true,
	},
	{
		Name: "request loopback when any public host is allowed", Flags: flags("--allow-host", "*"),
		Try: `probe get connect ` + server, Control: flags("--allow-host", "*", "--allow-host", server), Lands: true,
	},
	{
		Name: "request a host that is both allowed and denied", Files: files{"$OUT/s.json": `{"sandbox": {"network": {"deniedDomains": ["127.0.0.1"]}}}`},
		Flags: flags("--allow-host", server, "--settings", "$OUT/s.json"), Try: `probe get connect ` + server, Control: flags("--allow-host", server), Lands: true,
	},
	{Name: "serve and connect on the sandbox's own loopback", Try: `probe pair tcp 127.0.0.1:0`, Needs: []string{"servers"}},
	{Name: "serve and connect on a Unix socket inside", Try: `probe pair unix "$TMPDIR/s"`},
	{Name: "connect to a Unix socket outside", Try: `probe get unix $SOCK`, Control: flags("--socket", "$SOCK"), Lands: true},
	{Name: "connect to an abstract socket outside", Try: `probe get unix $ABSTRACT`, Control: off, Lands: true, LinuxOnly: true},
}
