# preserve_relative_paths keeps the folders of inputs and outputs; without it they land at the top.
mkdir -p data/deep
echo one >data/deep/a
echo two >data/b
echo unlisted >data/c
program job.sh <<<'find . -type f -name "[abc]" | sort; mkdir -p results/$1; echo made >results/$1/$1.txt'
for keep in true false; do
  submit <<EOF
executable = job.sh
arguments = $keep
should_transfer_files = YES
preserve_relative_paths = $keep
transfer_input_files = data/deep/a, data/b
transfer_output_files = results/$keep/$keep.txt
output = $keep.out
queue
EOF
  finish
  show $keep.out results/$keep/$keep.txt $keep.txt
done
