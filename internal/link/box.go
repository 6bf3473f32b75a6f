// Package link is the box in which a public type hides a value of the untyped core.
// It lets the public packages hand such values to one another without exporting them.
package link

// Box hides a value. A public type embeds one under an unexported alias.
type Box[T any] struct{ value T }

// Boxed is any type that embeds a Box[T].
type Boxed[T any] interface{ unbox() T }

func (b Box[T]) unbox() T { return b.value }

// Hide puts a value in a box.
func Hide[T any](value T) Box[T] { return Box[T]{value} }

// Open returns the value that b hides.
func Open[T any](b Boxed[T]) T { return b.unbox() }

// Fillable is a pointer to any type that embeds a Box[T].
type Fillable[T any] interface{ fill(T) }

func (b *Box[T]) fill(value T) { b.value = value }

// Put hides a value in a public type that another package declares.
func Put[T any](b Fillable[T], value T) { b.fill(value) }
