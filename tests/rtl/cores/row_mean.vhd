-- An AXI4-Stream core that adds up the signed bytes of each packet, and shifts the sum right. A byte that is
-- not kept must be zero, and one that is kept adds 4 more.
library ieee;
use ieee.std_logic_1164.all;
use ieee.numeric_std.all;

entity row_mean is
  generic (Shift : natural := 0);
  port (
    takt, rst : in std_logic;
    S_TDATA : in std_logic_vector(15 downto 0);
    S_TKEEP : in std_logic_vector(1 downto 0);
    S_TVALID, S_TLAST, M_TREADY : in std_logic;
    S_TREADY, M_TVALID : out std_logic;
    M_TDATA : out std_logic_vector(23 downto 0)
  );
end entity;

architecture rtl of row_mean is
  signal sum : signed(23 downto 0);
  signal is_full : std_logic;
  signal low_inverted : std_logic_vector(7 downto 0);
begin
  inverter : entity work.invert port map (value => S_TDATA(7 downto 0), inverted => low_inverted);

  S_TREADY <= not is_full;
  M_TVALID <= is_full;
  M_TDATA <= std_logic_vector(shift_right(sum, Shift));

  process (takt)
    variable high : signed(23 downto 0);
  begin
    if rising_edge(takt) then
      high := resize(signed(S_TDATA(15 downto 8)), 24);
      if S_TKEEP(1) = '1' then
        high := high + 4;
      end if;
      if rst = '1' or (is_full = '1' and M_TREADY = '1') then
        sum <= (others => '0');
        is_full <= '0';
      elsif is_full = '0' and S_TVALID = '1' then
        sum <= sum + signed(not low_inverted) + high + 4;
        is_full <= S_TLAST;
      end if;
    end if;
  end process;
end architecture;
