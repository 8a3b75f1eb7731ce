//go:build unix

package wire

import (
	"encoding/binary"
	"errors"
	"reflect"
	"time"
)

// A message is its fields in order, each a number or a counted run of bytes.
// JSON would force arguments and paths into UTF-8, and gob spends a tenth of a
// launch on describing its types to the other side.

var timeType = reflect.TypeFor[time.Time]()

func encode(out []byte, v reflect.Value) []byte {
	flag := func(set bool) []byte {
		if set {
			return append(out, 1)
		}
		return append(out, 0)
	}
	switch kind := v.Kind(); {
	case v.Type() == timeType:
		stamp, _ := v.Interface().(time.Time).UTC().MarshalBinary() // only a zone can make it fail
		return encode(out, reflect.ValueOf(string(stamp)))
	case kind == reflect.Bool:
		return flag(v.Bool())
	case v.CanInt():
		return binary.AppendUvarint(out, uint64(v.Int()))
	case v.CanUint():
		return binary.AppendUvarint(out, v.Uint())
	case kind == reflect.String:
		return append(binary.AppendUvarint(out, uint64(v.Len())), v.String()...)
	case kind == reflect.Pointer:
		if out = flag(!v.IsNil()); !v.IsNil() {
			out = encode(out, v.Elem())
		}
	case kind == reflect.Slice || kind == reflect.Array:
		out = binary.AppendUvarint(out, uint64(v.Len()))
		for i := range v.Len() {
			out = encode(out, v.Index(i))
		}
	default:
		for i := range v.NumField() {
			out = encode(out, v.Field(i))
		}
	}
	return out
}

var errMalformed = errors.New("a malformed message; is another version of usher at the other end?")

// decode fills v from the start of in, and returns the rest.
func decode(in []byte, v reflect.Value) (_ []byte, err error) {
	if v.Kind() == reflect.Struct && v.Type() != timeType {
		for i := 0; i < v.NumField() && err == nil; i++ {
			in, err = decode(in, v.Field(i))
		}
		return in, err
	}
	n, size := binary.Uvarint(in)
	if size <= 0 {
		return nil, errMalformed
	}
	switch in = in[size:]; {
	case v.Kind() == reflect.Bool:
		v.SetBool(n != 0)
	case v.CanInt():
		v.SetInt(int64(n))
	case v.CanUint():
		v.SetUint(n)
	case n > uint64(len(in)) || v.Kind() == reflect.Array && int(n) != v.Len():
		return nil, errMalformed
	case v.Type() == timeType:
		return in[n:], v.Addr().Interface().(*time.Time).UnmarshalBinary(in[:n])
	case v.Kind() == reflect.String:
		v.SetString(string(in[:n]))
		return in[n:], nil
	case v.Kind() == reflect.Pointer && n > 0:
		v.Set(reflect.New(v.Type().Elem()))
		return decode(in, v.Elem())
	default:
		for i := 0; i < int(n) && err == nil; i++ {
			if v.Kind() == reflect.Slice {
				v.Grow(1)
				v.SetLen(i + 1)
			}
			in, err = decode(in, v.Index(i))
		}
	}
	return in, err
}
