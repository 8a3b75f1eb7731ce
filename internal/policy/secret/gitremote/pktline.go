package gitremote

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// The framing of gitprotocol-common(5).
const (
	flushPacket = "0000"
	delimPacket = "0001"
	maxPacket   = 65520
)

var errFlush = errors.New("the list has ended")

// readPacket returns one line without its ending, or errFlush.
func readPacket(r io.Reader) (string, error) {
	line, err := readRawPacket(r)
	return strings.TrimSuffix(line, "\n"), err
}

func readRawPacket(r io.Reader) (string, error) {
	var prefix [4]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return "", err
	}
	size, err := strconv.ParseUint(string(prefix[:]), 16, 16)
	if err == nil && size == 0 {
		return "", errFlush
	}
	if err != nil || size <= 4 || size > maxPacket {
		return "", errors.New("a line has a bad length")
	}
	line := make([]byte, size-4)
	_, err = io.ReadFull(r, line)
	return string(line), err
}

// readList returns the lines up to the next flush.
func readList(r io.Reader) ([]string, error) {
	var lines []string
	for {
		line, err := readPacket(r)
		if errors.Is(err, errFlush) {
			return lines, nil
		}
		if err != nil {
			return lines, err
		}
		lines = append(lines, line)
	}
}

func packet(data string) string { return fmt.Sprintf("%04x%s", len(data)+4, data) }

// isObjectID accepts SHA-1 and SHA-256.
func isObjectID(id string) bool {
	return (len(id) == 40 || len(id) == 64) && strings.Trim(id, "0123456789abcdef") == ""
}
