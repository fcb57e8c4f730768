# The keys are those of english.yaml.
untitled: 計測に基づくコード改良の探索
byline: 言語モデル {writer} が ari-hpc を用いて執筆
abstract: 概要
introduction: はじめに
related_work: 関連研究
method: 手法
setup: 実験条件
results: 結果
ablations: アブレーション
failures: 失敗した試み
limitations: 限界
conclusion: 結論
artifact: 成果物と著者について
references: 参考文献

node: ノード{number}
baseline: ベースライン
variant: 実装
comma: 、
table: "表{number}: {caption}"

hypothesis: 仮説は次のとおりである。{hypothesis}
not_searched: 関連研究の調査は行っていない。
none_found: 関連研究を検索したが、該当するものはなかった。
also_related: 関連する文献として {citations} がある。
steps: 最良の実装は、次の課題を順に経て得られた。
step: "{node}（{label}）。"
diff: 出発点のコードとの差分を示す。
diff_is_cut: 差分の残りは成果物に収めた。

searched: 最良優先の木探索により、出発点を含めて{count}個のノードを試した。各ノードではモデル {agent} が親のコードを変更した。
hardware: 最良の実装を動かしたハードウェアとイメージは次のとおりである。
by_evaluator: 数値はすべて、研究者の評価プログラムを新しいサンドボックスで実行して得た。
self_measured: 数値はすべて、各実装自身のスクリプトを新しいサンドボックスで実行して得た。
confirmed: 最後に、上位の候補と出発点を同じ計算機上で交互に、新しい乱数シードで{repeats}回ずつ再計測した。
intervals: ± は t 分布による95%区間の半幅を表す。記載のない値は、反復が一致したか、計測が一度だけのものである。

headline: 最良の実装は{node}で、`{metric}` は {best} である。
headline_of_baseline: 出発点を上回ると評価された実装はなかった。ベースラインの `{metric}` は {best} である。
against: ベースラインの `{metric}` は {baseline} である。
lower: 最良の実装の `{metric}` はベースラインより {ratio} 小さい。
higher: 最良の実装の `{metric}` はベースラインより {ratio} 大きい。
improved: 対にした計測での `{metric}` の差は {gain}（95%区間 {low}〜{high}）である。
within_noise: 差はばらつきの範囲内であるため、改善は主張しない。
unconfirmed: この結果は再計測による確認を経ていない。
by_judge: 指標を事前に定めていないため、最良の実装はモデルによる査読で選んだ。
see: 計測値を表{table}に示す。
see_comparison: 図{figure}にはその区間を示す。
see_progress: 図{figure}は探索の経過である。
see_series: 図{figure}に `{name}` の詳細を示す。
compared_again: 最後に再計測した上位の候補。
compared_once: 探索中に計測した結果。
figure_comparison: 比較した実装の `{name}` と95%区間。
figure_progress: 探索中に計測した各ノードの `{name}` と95%区間。
figure_series: "`{name}` と95%区間。"
lineage: 最良の実装に至る各段階の寄与を表{table}に示す。
lineage_caption: 最良の系統（探索中の計測値）。
ablated: 次のノードは親から一部を取り除いたものである。結果を表{table}に示す。
ablations_caption: 各アブレーションとその親（探索中の計測値）。
no_ablations: 独立したアブレーションは行っていない。

none_failed: 失敗したノードはなかった。
failed: 失敗したノードの数を原因別に示す。
cause: "{cause}（{count}件）"
failed_examples: 最後のメッセージの例を示す。
causes:
  measurement: コードまたは計測が完走しなかった
  constraint: 制約に違反した
  timeout: 制限を超えて打ち切られた
  memory: 記憶領域が不足した
  sterile: 変更がなかった
  disqualified: 計測を不正に操作した
  files: ファイルが上限を超えた
  lost: クラスタの障害で失われた

one_setting: 結果はこのハードウェアと入力に限られ、他の条件は試していない。
limit_in_process: 評価器が改良対象のコードを読み込むため、計測は候補のプロセスの内部で行われた。
limit_other_measurement: 探索の途中で計測の対象や方法が変わったため、出発点との比較は行わない。
limit_self_measured: 改良対象のコード自身が計測を行っており、その妥当性はモデルが確認したにすぎない。
untested: 次の主張は計画されたが、根拠が得られなかったため行わない。
breaches: 最良の結果は、次の点で事前の取り決めを満たしていない。
removed: 次の記述は、計測や文献による裏付けがないため草稿から削除した。数値は伏せてある。

authorship: 本稿の文章と実験のコードは言語モデルが書いた。表と図は記録された計測値から作成し、本文の数値はプログラムで照合した。人による査読は受けていない。
digest: 成果物にはコード、入力、再計測用のスクリプトを収めた。そのダイジェストは次のとおりである。
