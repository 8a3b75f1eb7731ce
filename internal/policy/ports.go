package policy

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A Direction says which way a loopback port leads, into the jail or out.
type Direction string

// The directions of a Port rule.
const (
	Publish Direction = "publish" // a server inside, reachable on the machine's loopback
	Forward Direction = "forward" // a server on the machine's loopback, reachable inside
)

// A PortMap joins a port of the machine's loopback to one of the sandbox's.
type PortMap struct {
	Direction       Direction
	Outside, Inside int
}

// ParsePort reads PORT or OUTSIDE:INSIDE.
func ParsePort(dir Direction, typed string) (PortMap, error) {
	first, second, both := strings.Cut(typed, ":")
	if !both {
		second = first
	}
	outside, outsideErr := strconv.ParseUint(first, 10, 16)
	inside, insideErr := strconv.ParseUint(second, 10, 16)
	if outsideErr != nil || insideErr != nil || outside == 0 || inside == 0 || dir != Publish && dir != Forward {
		return PortMap{}, fmt.Errorf("%.80q is not a port; write a number from 1 to 65535, or OUTSIDE:INSIDE", typed)
	}
	return PortMap{dir, int(outside), int(inside)}, nil
}

// ParsePortTarget reads the target of a Port rule.
func ParsePortTarget(target string) (PortMap, error) {
	dir, ports, _ := strings.Cut(target, ":")
	return ParsePort(Direction(dir), ports)
}

// Ports returns the ports as they are typed.
func (m PortMap) Ports() string {
	if m.Outside == m.Inside {
		return strconv.Itoa(m.Outside)
	}
	return fmt.Sprintf("%d:%d", m.Outside, m.Inside)
}

// String returns the target of the map's rule.
func (m PortMap) String() string { return string(m.Direction) + ":" + m.Ports() }

// Describe says where the server is, and where its clients find it.
func (m PortMap) Describe() string {
	if m.Direction == Publish {
		return fmt.Sprintf("port %d inside at localhost:%d outside", m.Inside, m.Outside)
	}
	return fmt.Sprintf("port %d outside at localhost:%d inside", m.Outside, m.Inside)
}

// Rule returns the rule that opens the port.
func (m PortMap) Rule(source string) Rule {
	return Rule{Kind: Port, Target: m.String(), Source: source}
}

// PortRule returns the rule that opens a port under one number on both sides.
func PortRule(dir Direction, port int, source string) Rule {
	return PortMap{dir, port, port}.Rule(source)
}

// PortMap returns what a valid Port rule opens.
func (r Rule) PortMap() PortMap {
	m, _ := ParsePortTarget(r.Target)
	return m
}

// Port returns the port to which the clients of a valid Port rule connect.
func (r Rule) Port() (Direction, int) {
	m := r.PortMap()
	if m.Direction == Publish {
		return m.Direction, m.Outside
	}
	return m.Direction, m.Inside
}

// Ports returns the ports that are open in one direction, each once.
func (p *Policy) Ports(want Direction) []PortMap {
	var ports []PortMap
	for r := range p.Each(Port) {
		if m := r.PortMap(); m.Direction == want && !slices.Contains(ports, m) {
			ports = append(ports, m)
		}
	}
	return ports
}
