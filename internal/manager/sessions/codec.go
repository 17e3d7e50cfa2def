package sessions

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	// maxFields is twice what the fullest report has.
	maxFields = 1024
	// maxPackedBytes bounds a list of numbers.
	maxPackedBytes = 64
)

// boundedCodec looks at a message before it decodes it: a megabyte of empty list entries would take
// seventy in memory.
type boundedCodec struct{}

func (boundedCodec) Name() string { return "proto" }

func (boundedCodec) Marshal(value any) ([]byte, error) {
	message, _ := value.(proto.Message)
	return proto.Marshal(message)
}

func (boundedCodec) Unmarshal(data []byte, value any) error {
	message, _ := value.(proto.Message)
	if left := maxFields; !hasFewFields(data, message.ProtoReflect().Descriptor(), &left) {
		return fmt.Errorf("%w: a message has too many fields", errMalformed)
	}
	return proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(data, message)
}

// hasFewFields leaves it to the decoder to reject what is not protobuf at all.
func hasFewFields(data []byte, kind protoreflect.MessageDescriptor, left *int) bool {
	for len(data) > 0 {
		number, wireType, length := protowire.ConsumeField(data)
		if length < 0 {
			return true
		}
		if *left--; *left < 0 {
			return false
		}
		if field := kind.Fields().ByNumber(number); field != nil && wireType == protowire.BytesType {
			_, _, tagLength := protowire.ConsumeTag(data)
			content, _ := protowire.ConsumeBytes(data[tagLength:])
			if (field.IsPacked() && len(content) > maxPackedBytes) || (field.Message() != nil && !hasFewFields(content, field.Message(), left)) {
				return false
			}
		}
		data = data[length:]
	}
	return true
}
