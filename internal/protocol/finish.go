package protocol

import (
	"encoding/json"
	"time"
)

// Finish is the payload of a step's FinishSignal: `true`, or the time at which the step should have ended.
type Finish struct {
	Asked bool
	At    time.Time
}

// MarshalJSON implements json.Marshaler.
func (f Finish) MarshalJSON() ([]byte, error) {
	if f.At.IsZero() {
		return json.Marshal(f.Asked)
	}
	return json.Marshal(f.At)
}

// UnmarshalJSON implements json.Unmarshaler.
func (f *Finish) UnmarshalJSON(encoded []byte) error {
	if json.Unmarshal(encoded, &f.Asked) == nil {
		return nil
	}
	err := json.Unmarshal(encoded, &f.At)
	f.Asked = err == nil
	return err
}
