package egress

import (
	"fmt"
	"net"
	"strings"
)

// Environ returns the variables that send programs to the proxy at HOST:PORT.
// Loopback is exempt: inside the jail it is the sandbox's own.
func Environ(proxyAddr string) []string {
	var env []string
	bothCases := func(name, value string) {
		env = append(env, name+"="+value, strings.ToLower(name)+"="+value)
	}
	// ALL_PROXY is HTTP too, as some clients refuse to start on a SOCKS URL.
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"} {
		bothCases(name, "http://"+proxyAddr)
	}
	bothCases("NO_PROXY", "localhost,127.0.0.1,::1")

	// The JVM exempts loopback by itself. Maven's resolver ignores its
	// properties unless told, by one name in version 1 and another in 2.
	host, port, _ := net.SplitHostPort(proxyAddr)
	java := fmt.Sprintf("-Dhttp.proxyHost=%[1]s -Dhttp.proxyPort=%[2]s -Dhttps.proxyHost=%[1]s -Dhttps.proxyPort=%[2]s", host, port) +
		" -Daether.connector.http.useSystemProperties=true -Daether.transport.apache.useSystemProperties=true"
	return append(env, "NODE_USE_ENV_PROXY=1", "JAVA_TOOL_OPTIONS="+java)
}
