// Cases for Bun's shell syntax, which must give the same results under toolhost and Bun.
import { $ } from "bun";
import { cases } from "../cases.ts";

const LINES = String.raw`
echo a\nb "a\nb" 'a\nb' \* a\\b "a\\b" "\$x" "a\'b" "ends\\" a\ b
echo -n a; echo -e 'a\tb'; echo -E a; echo -ne 'x\n'
X="a  b"; printf '[%s]' $X "$X" $(echo "a  b") "$(echo "a  b")" $UNSET_NAME "" x$(echo "a b")y
echo $? $$ $ "5$" "it's" 'say "hi"' "$(echo "in $(echo side)")"
$(false) && echo yes || echo no; $(true) && echo yes
echo *.txt | tr ' ' '\n' | sort
echo **/*.txt | tr ' ' '\n' | sort
echo ?.txt [ab].txt "*.txt" sub/*.txt
echo *.nothing
echo {a,b}{1,2} {1..3} {a} @{u} HEAD~1 main..topic ~x "~" a#b
echo ~ ~/x | wc -w
no-such-program x
./no-such-program
./a.txt
./a.txt/below
no-such-program || echo fallback
cd nowhere
cd sub; pwd; cd -; pwd
cd sub && cat c.txt
(cd sub; pwd); pwd
ls nowhere
ls | sort
ls -a sub | sort
ls a.txt
rm nowhere
rm -f nowhere
rm sub
rm -v b.txt; ls | sort
rm -rf sub; ls | sort
rm -rf ""; ls | sort
mkdir sub
mkdir x/y
mkdir -p x/y && ls x
mv a.txt b.txt sub && ls sub | sort
mv a.txt z.txt && cat z.txt
touch new a.txt && cat new a.txt
touch x/y
which no-such-program
seq 3; seq -s, 2 2 6
basename /a/b.txt; dirname /a/b/c
exit 3
exit 300
false || exit 4
echo a > x/y
cat < nowhere
cat < a.txt
echo one > out; echo two >> out; cat out
echo tight>out; cat out
cat a.txt > out; cat b.txt >> out; cat out
sh -c 'echo e >&2' 2> out; cat out
sh -c 'echo o; echo e >&2' &> out; cat out
sh -c 'echo e >&2' 2>&1
sh -c 'for i in 1 2 3 4 5; do echo o; echo e >&2; done' 2>&1
sh -c 'for i in 1 2 3 4 5; do echo o; echo e >&2; done' 2>&1 | tr -d '\n'
sh -c 'echo e >&2' 2>/dev/null | cat
echo a 1>&2
if true; then echo y; elif false; then echo z; else echo n; fi
if false; then echo y; elif true; then X=z; else echo n; fi; echo $X
if false; then echo y; fi
if true; then if false; then echo a; else echo b; fi; fi
echo if then fi
[[ -f a.txt ]] && echo f; [[ a == a ]] && echo e; [[ -z "" ]] && echo z; [[ -d a.txt ]] || echo no
[ -f a.txt ] && echo f
false && echo a || echo b; true || echo c && echo d
yes | head -2
seq 100000 | cat | tail -1
cat /dev/zero | head -c 3 | wc -c
false | true
true | false
export A=1; printenv A; C=2; printenv C; D=3 printenv D; echo $D
echo a # it's a comment
sh -c 'kill -9 $$'
find . -name a.txt -exec echo {} \;
`.trim().split("\n");

const SCRIPTS = [
  "echo a\n  echo b\n\n# note\necho c",
  "echo a \\\n  b",
  "if [[ -f a.txt ]]\nthen\n  echo yes\nelse\n  echo no\nfi\necho end",
];

export default cases(Object.fromEntries([...LINES, ...SCRIPTS].map((line) => [line, async (folder: string) => {
  const { exitCode, stdout, stderr } = await $`${{ raw: line }}`.cwd(folder).quiet().nothrow();
  return [exitCode, stdout.toString(), stderr.toString()];
}])));
