package store

import "time"

// A Time is milliseconds since 1970. Zero means never.
type Time int64

// Now returns the present.
func Now() Time { return At(time.Now()) }

// At converts a time.
func At(t time.Time) Time { return Time(t.UnixMilli()) }

// Add returns the time d later.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Milliseconds()) }

// UTC converts it back. Never becomes the zero time.Time.
func (t Time) UTC() time.Time {
	if t == 0 {
		return time.Time{}
	}
	return time.UnixMilli(int64(t)).UTC()
}

// MarshalJSON writes an ISO 8601 time, or null for never.
func (t Time) MarshalJSON() ([]byte, error) {
	if t == 0 {
		return []byte("null"), nil
	}
	return t.UTC().AppendFormat(nil, `"2006-01-02T15:04:05.000Z"`), nil
}

// UnmarshalJSON reads the same.
func (t *Time) UnmarshalJSON(data []byte) error {
	var parsed time.Time
	err := parsed.UnmarshalJSON(data)
	if *t = 0; !parsed.IsZero() {
		*t = At(parsed)
	}
	return err
}
